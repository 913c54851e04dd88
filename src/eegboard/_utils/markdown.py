"""Markdown for pull requests and CI summaries, with users' text escaped."""

import re
from collections.abc import Iterable, Sequence

# Markup, links and mentions. A bracket that cannot start a link, as in an interval, is not escaped.
MARKUP_PATTERN = re.compile(r"[\\`*_|<>&~$@#]|\](?=[(\[:])|:(?=//)|(?<=www)\.")


def sanitize_line(value: object) -> str:
    """Return `value` as a string, with line breaks and control characters replaced by spaces."""
    return "".join(character if character.isprintable() else " " for character in str(value))


def escape_text(value: object) -> str:
    """Return `value` as one line of Markdown that renders as plain text."""
    return MARKUP_PATTERN.sub(r"\\\g<0>", sanitize_line(value))


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table. Floats get three decimals, None becomes a dash, and other cells are escaped."""
    lines = [header, ["---"] * len(header)]
    lines += [[_format_cell(value) for value in row] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _format_cell(value: object) -> str:
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:.3f}"
    return escape_text(value)
