"""Text tables, as people type them and spreadsheets save them."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

SEPARATORS = "\t,;|"
MAX_HEADER_ROW = 50
MAX_BYTES = 2**28
BLANK_VALUES = ("", "n/a", "na", "nan")


def read_table(path: Path, required_columns: Iterable[str]) -> "DataFrame":
    """Read a delimited text table.

    The header is the first row that holds every required column, whatever the separator and the letter case. Rows
    above it, empty rows, repeats of it and columns without a name are skipped.

    Parameters
    ----------
    path : Path
        A UTF-8 file of at most `MAX_BYTES`.
    required_columns : iterable of str

    Returns
    -------
    DataFrame
        Stripped strings with lower-case column names, indexed by line number.
    """
    from pandas import DataFrame

    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a table.")
        text = path.read_text(encoding="utf-8-sig")
        separator, header_line, header = _find_header(text, _lowercase_cells(required_columns), path)
        rows = {
            line: cells
            for line, cells in _iterate_rows(text, separator)
            if line > header_line and _lowercase_cells(cells) != header
        }
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except (OSError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    if duplicate_names := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {duplicate_names[0]!r}.")
    for line, cells in rows.items():
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: {len(cells)} values under a header of {len(header)} columns.")
    padded_rows = [(cells + [""] * len(header))[: len(header)] for cells in rows.values()]
    return DataFrame(padded_rows, index=list(rows), columns=header, dtype=str)[[name for name in header if name]]


def read_numbers(table: "DataFrame", column: str, path: Path) -> NDArray[np.float64]:
    """Return a column of `read_table` as numbers. Decimal commas are accepted, and a blank cell or n/a is NaN."""
    from pandas import to_numeric

    cells = table[column]
    comma_cells = cells[cells.str.contains(",")]
    has_points = cells.str.contains(".", regex=False).any()
    if len(comma_cells) and (has_points or comma_cells.str.fullmatch(r"-?[1-9]\d?\d?,\d{3}").all()):
        raise InputError(
            f"{path}, line {comma_cells.index[0]}: the comma in {column} {comma_cells.iloc[0]!r} may mark thousands "
            "or decimals. Write decimal points, and no thousands separators."
        )
    numbers = np.asarray(to_numeric(cells.str.replace(",", "."), errors="coerce"), dtype=np.float64)
    invalid_cells = cells[~np.isfinite(numbers) & ~cells.str.lower().isin(BLANK_VALUES)]
    if len(invalid_cells):
        raise InputError(f"{path}, line {invalid_cells.index[0]}: {column} {invalid_cells.iloc[0]!r} is not a number.")
    return numbers


def _find_header(text: str, required_columns: list[str], path: Path) -> tuple[str, int, list[str]]:
    """Return the separator, and the line number and cells of the header."""
    candidates = [
        (separator, line, _lowercase_cells(cells))
        for separator in SEPARATORS
        for line, cells in islice(_iterate_rows(text, separator), MAX_HEADER_ROW)
    ]
    if not candidates:
        raise InputError(f"{path} is empty.")

    def rank_candidate(candidate: tuple[str, int, list[str]]) -> tuple[int, int, int]:
        _, line, cells = candidate
        return sum(name in cells for name in required_columns), -line, len(cells)

    separator, line, header = max(candidates, key=rank_candidate)
    if missing_columns := [name for name in required_columns if name not in header]:
        raise InputError(
            f"{path} has no column {missing_columns[0]!r}. Its header row must name: {', '.join(required_columns)}."
        )
    return separator, line, header


def _iterate_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells


def _lowercase_cells(cells: Iterable[str]) -> list[str]:
    return [cell.lower() for cell in cells]
