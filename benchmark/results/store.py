"""Result files on disk. They are JSON, so reading one never runs code."""

import re
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from eegboard._utils.errors import InputError
from eegboard._utils.files import open_atomic_file
from eegboard._utils.hashing import compute_hash
from eegboard.benchmark.results.array_serialization import ByteCounter
from eegboard.benchmark.results.result import FoldExtras, MethodInfo, Record, Result, TaskInfo

MAX_FILE_BYTES = 2**29
EXTRAS_SUFFIX = ".extras"


class _ResultExtras(Record):
    """The content of the file beside a result."""

    identity: str
    folds: dict[str, FoldExtras]


def write_record(record: Record, path: Path) -> None:
    """Write `record` to `path` atomically. A file that already has this content is not rewritten."""
    _write_json(record.model_dump_json(indent=1), path)


def read_record[RecordType: Record](record_type: type[RecordType], path: Path) -> RecordType:
    """Read a record of `record_type` from `path`.

    Raises
    ------
    InputError
        If the file is unreadable, invalid, larger than `MAX_FILE_BYTES` or of a newer format.
    """
    try:
        file_status = path.stat()
        if not stat.S_ISREG(file_status.st_mode):  # reading a pipe or a device may never end
            raise InputError(f"{path} is not a file.")
        _check_size(file_status.st_size, path)
        return record_type.model_validate_json(path.read_bytes(), context=ByteCounter())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except ValidationError as error:
        raise InputError(_describe_validation_error(error, path)) from None


def write_result(result: Result, path: Path, with_extras: bool = True) -> None:
    """Write `result` to `path` and, if `with_extras`, its curves and embeddings to a file beside it."""
    extras_path = path.with_suffix(EXTRAS_SUFFIX)
    extras = {
        fold.name: FoldExtras(curves=fold.curves, embeddings=fold.embeddings, anchors=fold.anchors)
        for fold in result.folds
        if fold.curves or fold.embeddings is not None
    }
    if extras and with_extras:
        _write_json(_ResultExtras(identity=result.identity, folds=extras).model_dump_json(), extras_path)
    else:
        extras_path.unlink(missing_ok=True)
    excluded_fields = {*FoldExtras.model_fields, "hardware"}  # `environment` lists the hardware of all folds
    fold_lines = [fold.model_dump_json(exclude=excluded_fields, exclude_defaults=True) for fold in result.folds]
    header = result.model_dump_json(indent=1, exclude={"folds"}).removesuffix("\n}")
    _write_json(header + ',\n "folds": [\n  ' + ",\n  ".join(fold_lines) + "\n ]\n}", path)


def read_result(path: Path, with_extras: bool = True) -> Result:
    """Read a result of any format and, if `with_extras`, the curves and embeddings that are stored beside it."""
    result = read_record(Result, path).bind_to_path(path)
    if with_extras:
        with suppress(InputError):  # the extras are optional, and need not be published
            extras = read_record(_ResultExtras, path.with_suffix(EXTRAS_SUFFIX))
            if extras.identity == result.identity:
                folds = [fold.model_copy(update=dict(extras.folds.get(fold.name, {}))) for fold in result.folds]
                return result.model_copy(update={"folds": folds})
    return result


def check_writable(directory: Path) -> None:
    """Create `directory`, and raise `InputError` if no file can be written to it."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise InputError(f"{directory} cannot be written: {error.strerror}.") from error


def get_result_path(directory: Path, result: Result) -> Path:
    """Return the path of `result` below `directory`. A rerun with the same settings and seed has the same path."""
    return build_result_path(directory, result.task, result.method, result.seed, result.shots)


def build_result_path(directory: Path, task: TaskInfo, method: MethodInfo, seed: int, shots: int | None) -> Path:
    """Return the path that `get_result_path` will give for a result that has not been computed yet."""
    changed_values = method.parameters | {name: method.settings.get(name) for name in method.changed}
    variant_hash = compute_hash(task.version, method.name, method.origin, changed_values)[:8]
    shots_part = "" if shots is None else f"-shots{shots}"
    file_name = f"{make_slug(method.name)}-{variant_hash}{shots_part}-seed{seed}.json"
    return directory / make_slug(task.dataset) / make_slug(task.protocol) / file_name


def get_model_path(output_directory: Path, fold_identity: str) -> Path:
    """Return the path of the saved model of the fold whose cache key is `fold_identity`."""
    return output_directory / "models" / f"{make_slug(fold_identity)}.model"


def find_result_files(paths: Iterable[Path]) -> list[Path]:
    """Return the result files in `paths`, each of which is a file, a results directory or an output directory."""
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file or directory {path}.")
        if (path / "results").is_dir():
            files += sorted((path / "results").rglob("*.json"))
        elif path.is_dir():
            files += sorted(path.rglob("*.json"))
        else:
            files.append(path)
    return list(dict.fromkeys(files))


def make_slug(name: str) -> str:
    """Return a form of `name` that is safe in a path and in a URL."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60] or "unnamed"


def _write_json(text: str, path: Path) -> None:
    content = text.encode() + b"\n"
    _check_size(len(content), path)
    if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
        return
    with open_atomic_file(path) as file:
        file.write(content)


def _describe_validation_error(error: ValidationError, path: Path) -> str:
    details = error.errors(include_url=False)
    for detail in details:
        if detail["loc"] == ("format",) and detail["type"] == "literal_error":
            return f"{path} has format {detail['input']!r:.20}, and this eegboard reads formats 1 and 2."
    message = details[0]["msg"].removeprefix("Value error, ")
    if location := ".".join(map(str, details[0]["loc"])):
        message = f"{location}: {message}"
    return f"{path} is not a valid result file: {message}."


def _check_size(byte_count: int, path: Path) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise InputError(f"{path} has {byte_count >> 20} MiB, and the limit is {MAX_FILE_BYTES >> 20} MiB.")
