"""The fenced code blocks of the manual's pages."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT_DIRECTORY = Path(__file__).parents[2]
DOCS_DIRECTORY = ROOT_DIRECTORY / "docs"


@dataclass(frozen=True)
class CodeBlock:
    """`file_name` is set if the preceding paragraph ends by naming a file, as in "Save this as `mine.py`:"."""

    language: str
    code: str
    file_name: str | None


def read_code_blocks(page_name, language=None):
    code_blocks = []
    preceding_text = ""
    for token in MarkdownIt().parse((DOCS_DIRECTORY / page_name).read_text(encoding="utf-8")):
        if token.type == "inline":
            preceding_text = token.content
        elif token.type == "fence":
            file_match = re.search(r"`([\w-]+\.\w+)`:$", preceding_text)
            code_blocks.append(CodeBlock(token.info, token.content, file_match[1] if file_match else None))
            preceding_text = ""
    return [block for block in code_blocks if language in (None, block.language)]
