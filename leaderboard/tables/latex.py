"""LaTeX tables that pdflatex compiles at normal type size, with no package other than booktabs."""

import unicodedata
from collections.abc import Sequence

from eegboard._utils.markdown import sanitize_line

PREAMBLE_COMMENT = r"% Needs \usepackage{booktabs}."
MAX_UNWRAPPED_NAME_LENGTH = 22
SYMBOLS = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # otherwise a preceding \\ or \midrule reads an optional argument
    "*": "{*}",
    "–": "--",
    "±": r"$\pm$",
    "×": r"$\times$",
}
ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"', "\u030c": "v", "\u0327": "c"}
GREEK_COMMANDS = {
    unicodedata.lookup(f"GREEK {'CAPITAL' if name.istitle() else 'SMALL'} LETTER {name.replace('mbda', 'mda')}"): name
    for name in (
        *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda", "mu", "nu"),
        *("xi", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi", "omega"),
        *("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega"),
    )
}


def escape_latex(text: str) -> str:
    """Return `text` as ASCII LaTeX. A character that the standard fonts lack is written as its code point."""
    return "".join(map(_escape_character, unicodedata.normalize("NFKC", sanitize_line(text))))


def format_latex_table(
    caption: str, header: Sequence[str], rows: Sequence[Sequence[str]], row_notes: Sequence[Sequence[str]]
) -> str:
    """Format a `table` environment. All arguments are plain text.

    Parameters
    ----------
    caption : str
    header : sequence of str
        The column headings. The column headed "Method" is left-aligned, and the others are right-aligned.
    rows : sequence of sequence of str
        The cells of each row.
    row_notes : sequence of sequence of str
        The notes of each row, which become numbered footnotes on its method.

    Returns
    -------
    str
    """
    name_index = header.index("Method")
    alignments = ["r"] * len(header)
    has_long_name = any(len(row[name_index]) > MAX_UNWRAPPED_NAME_LENGTH for row in rows)
    alignments[name_index] = r"p{0.28\linewidth}" if has_long_name else "l"
    footnotes = list(dict.fromkeys(note for notes in row_notes for note in notes))
    lines = [r"\begin{table}[htbp]", r"\centering\small", rf"\caption{{{escape_latex(caption)}}}\smallskip"]
    lines += [rf"\begin{{tabular}}{{@{{}}{''.join(alignments)}@{{}}}}", r"\toprule"]
    lines += [" & ".join(map(escape_latex, header)) + r" \\", r"\midrule"]
    for row, notes in zip(rows, row_notes, strict=True):
        cells = list(map(escape_latex, row))
        if notes:
            footnote_numbers = sorted(footnotes.index(note) + 1 for note in notes)
            cells[name_index] += rf"\textsuperscript{{{','.join(map(str, footnote_numbers))}}}"
        if has_long_name:
            cells[name_index] = rf"\parbox[t]{{\linewidth}}{{\raggedright {cells[name_index]}\strut}}"
        lines.append(" & ".join(cells) + r" \\")
    lines += [r"\bottomrule", r"\end{tabular}"]
    if footnotes:
        lines.append(r"\par\smallskip\raggedright\footnotesize")
        lines += [rf"\textsuperscript{{{index + 1}}}{escape_latex(note)}." for index, note in enumerate(footnotes)]
    return "\n".join([*lines, r"\end{table}", ""])


def _escape_character(character: str) -> str:
    if character in SYMBOLS:
        return SYMBOLS[character]
    if character.isascii():
        return character
    if character in GREEK_COMMANDS:
        return f"$\\{GREEK_COMMANDS[character]}$"
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in ACCENTS:
        return f"\\{ACCENTS[accents[0]]}{{{letter}}}"
    return f"(U+{ord(character):04X})"
