"""The inputs of feature extraction: a directory of files for each class, a table of texts or a list of class names."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eegboard._utils.errors import InputError
from eegboard._utils.files import open_atomic_file
from eegboard.datasets.io.tables import read_table

FORMULA_PREFIX = r"'*[=+@-]"  # a spreadsheet evaluates a cell with this prefix, unless an apostrophe escapes it
CLASS_NAME = re.compile(r"[^\W_][\w '.()&-]*")
MAX_NAME_LIST_BYTES = 2**28

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Item[Source: (Path, str)]:
    """A file or a text from which features are computed.

    Attributes
    ----------
    label, stimulus : str
        Its class, and its name within the class.
    source : Path or str
        The file, or the text.
    location : str
        The path, or the table and line, for error messages.
    """

    label: str
    stimulus: str
    source: Source
    location: str


def find_class_files(directory: Path, media_type: str, suffixes: Collection[str]) -> list[Item[Path]]:
    """List the files in the subdirectory of each class.

    Parameters
    ----------
    directory : Path
        It has a subdirectory for each class, named after the class.
    media_type : str
        "video", "image" or "audio", for messages.
    suffixes : collection of str
        The lower-case suffixes of the files to use.

    Returns
    -------
    list of Item
        Sorted by path. A stimulus is a file's path within its class's directory, without the suffix.
    """
    if not directory.is_dir():
        raise InputError(f"{directory} must be a directory with a subdirectory of {media_type} files for each class.")
    items = []
    skipped_paths = []
    for entry in sorted(directory.iterdir()):
        if _is_hidden(entry.relative_to(directory)):
            continue
        if not entry.is_dir():
            if entry.suffix.lower() in suffixes:
                raise InputError(f"{entry} has no class. Move it into a subdirectory that is named after its class.")
            continue
        class_items = []
        for path in sorted(entry.rglob("*")):
            relative_path = path.relative_to(entry)
            if path.is_dir() or _is_hidden(relative_path):
                continue
            if path.suffix.lower() in suffixes:
                stimulus = relative_path.with_suffix("").as_posix()
                class_items.append(Item(_strip_concept_number(entry.name), stimulus, path, str(path)))
            else:
                skipped_paths.append(path)
        if not class_items:
            raise InputError(f"The class {entry.name!r} has no {media_type} file in {entry} ({' '.join(suffixes)}).")
        items += class_items
    if not items:
        raise InputError(f"{directory} has no subdirectory of {media_type} files. Create one for each class.")
    if skipped_paths:
        logger.warning("Skipped %d non-%s files, such as %s.", len(skipped_paths), media_type, skipped_paths[0])
    _check_unique_names(items)
    return items


def read_text_table(path: Path) -> list[Item[str]]:
    """Read a table with the columns label, text and, optionally, stimulus, whose default is LABEL_1, LABEL_2, ..."""
    table = read_table(path, ["label", "text"]).replace(f"^'(?={FORMULA_PREFIX})", "", regex=True)
    items = []
    row_counts: Counter[str] = Counter()
    for line_number, row in table.iterrows():
        location = f"{path}, line {line_number}"
        label = _strip_concept_number(row["label"])
        if not label:
            raise InputError(f"{location}: the label is empty.")
        row_counts[label] += 1
        stimulus = row.get("stimulus") or f"{label}_{row_counts[label]}"
        if not any(character.isalnum() for character in row["text"]):
            raise InputError(f"{location}: the text of {stimulus} is empty.")
        items.append(Item(label, stimulus, " ".join(row["text"].split()), location))
    if not items:
        raise InputError(f"{path} has no rows under its header.")
    _check_unique_names(items)
    return items


def read_class_names(path: Path) -> list[Item[str]]:
    """Read a class name from each line. The text of pepper1 is "pepper", and that of ice_pack is "ice pack"."""
    try:
        if path.stat().st_size > MAX_NAME_LIST_BYTES:
            raise ValueError(f"it is larger than {MAX_NAME_LIST_BYTES >> 20} MiB.")
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}") from error
    items = []
    for line_number, line in enumerate(lines, 1):
        label = _strip_concept_number(line.strip())
        if not label:
            continue
        location = f"{path}, line {line_number}"
        if not CLASS_NAME.fullmatch(label):
            raise InputError(f"{location}: {label!r} is not a class name. Each line must have only one name.")
        text = re.sub(r"(?<=[a-z]{3})\d$", "", label).replace("_", " ")  # THINGS numbers its homonyms
        items.append(Item(label, label, text, location))
    if not items:
        raise InputError(f"{path} has no class names.")
    _check_unique_names(items)
    return items


def write_text_table(items: Sequence[Item[str]], path: Path) -> None:
    """Write the table that `read_text_table` reads. A different table at `path` may have edits, and is an error."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(("label", "stimulus", "text"))
    for item in items:
        cells = (item.label, item.stimulus, item.source)
        writer.writerow([re.sub(f"^(?={FORMULA_PREFIX})", "'", cell) for cell in cells])
    content = buffer.getvalue().encode("utf-8-sig")
    if path.exists() and path.read_bytes() != content:
        raise InputError(f"{path} has different captions. Remove it or choose another --out; the new ones are cached.")
    with open_atomic_file(path) as file:
        file.write(content)


def _strip_concept_number(name: str) -> str:
    """Remove the prefix of a THINGS name such as 00001_aardvark."""
    return re.sub(r"^\d{5}_(?=.)", "", name)


def _is_hidden(relative_path: Path) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in relative_path.parts)


def _check_unique_names(items: Sequence[Item[Any]]) -> None:
    """Reject items whose names are equal or differ only in letter case, which some file systems ignore."""
    item_by_label: dict[str, Item[Any]] = {}
    item_by_stimulus: dict[tuple[str, str], Item[Any]] = {}
    for item in items:
        first_item = item_by_label.setdefault(item.label.lower(), item)
        if first_item.label != item.label:
            raise InputError(
                f"{item.location}: the class {item.label!r} is spelled {first_item.label!r} in {first_item.location}."
            )
        first_item = item_by_stimulus.setdefault((item.label, item.stimulus.lower()), item)
        if first_item is not item:
            raise InputError(f"{first_item.location} and {item.location} are both {item.stimulus!r} of {item.label!r}.")
