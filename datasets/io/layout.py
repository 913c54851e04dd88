"""The recordings in a directory, with their subjects, sessions, runs and companion files."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from eegboard._utils.errors import InputError, build_unknown_name_error
from eegboard.datasets.naming import get_identifier_key, get_natural_sort_key

FILE_SUFFIXES = r"edf|bdf|gdf|[va]hdr|set|fif|fif\.gz|xdf|xdfz|cnt|cdt|nxe|nedf|lay|ns3|sqd|con|raw|dat|data|eeg"
DIRECTORY_SUFFIXES = (".mff", ".mefd", ".ds")
RECORDING_NAME = re.compile(rf"(.*?)(?:[-_](?:raw|eeg|epo))*\.(?:{FILE_SUFFIXES}|mff|mefd|ds)", re.IGNORECASE)
# MNE's other FIF files, and the later parts of a split one
OTHER_FIF = re.compile(
    r"([-_](eve|annot|ave|cov|ica|proj|trans|fwd|inv|src|bem)|(raw|eeg|epo)-\d+|split-(?!0*1_)\d+_\w+)\.fif(\.gz)?$"
)
# The first bytes of the formats whose suffix other files have too: BCI2000, Nihon Kohden and EGI simple binary.
SIGNATURES = {".dat": rb"BCI2000V|HeaderLen", ".eeg": rb"EEG-\d{4}|QI-403A|DAE-2100", ".raw": rb"\0\0\0[\2-\7]"}
HEADER_SUFFIXES = {".dat": ".dap", ".data": ".head"}  # Curry 7 and Nicolet
SELF_CONTAINED_SUFFIXES = (".edf", ".bdf", ".gdf", ".xdf", ".xdfz", ".gz")
EVENTS_SUFFIX = r"(?:[-_. ]?events\.(?:tsv|csv|txt)|[-_]eve\.(?:fif|txt)|\.eve)"
ENTITY_PATTERNS = {
    entity: re.compile(rf"(?<![a-z0-9]){prefix}(?:-([^\W_]+)|[_ ]?(\d[^\W_]*))", re.IGNORECASE)
    for entity, prefix in {
        "subject": "sub(?:j|ject)?",
        "session": "ses(?:s|sion)?",
        "run": "run",
        "task": "task",
    }.items()
}
DATED_SESSION = re.compile(r"(?<![a-z0-9])ses(?:s|sion)?[-_ ]?(\d{4}-\d\d-\d\d|\d\d[-.]\d\d[-.]\d{4})", re.IGNORECASE)
SKIPPED_DIRECTORIES = ("derivatives", "sourcedata", "code", "__MACOSX")
MAX_ENTRIES = 200_000


@dataclass(frozen=True)
class RecordingFile:
    """A recording in a directory. `task` is "" if its path names none, and `bids_root` is None outside BIDS."""

    path: Path
    subject: str
    session: str
    run: str
    task: str
    bids_root: Path | None

    @property
    def stem(self) -> str:
        """The file's name without its extension and without a suffix such as "_raw"."""
        return RECORDING_NAME.sub(r"\1", self.path.name)

    @property
    def label(self) -> str:
        """The class under the `continuous` paradigm: the task, else the name without subject, session and run."""
        label = DATED_SESSION.sub("", self.stem)
        for pattern in ENTITY_PATTERNS.values():
            label = pattern.sub("", label)
        return self.task or re.sub(r"__+", "_", label).strip("_-. ") or "recording"

    @cached_property
    def events_path(self) -> Path | None:
        """The events file: one named after the recording, `events.*` beside a sole recording, or the BIDS sidecar."""
        siblings = sorted(path for path in self.path.parent.iterdir() if not path.name.startswith("."))
        stems = [re.escape(self.stem), re.escape(self.path.stem)]
        if sum(map(is_recording, siblings)) == 1:
            stems.append("")
        pattern = re.compile(f"(?:{'|'.join(stems)}){EVENTS_SUFFIX}", re.IGNORECASE)
        matches = [path for path in siblings if pattern.fullmatch(path.name)]
        if len(matches) > 1:
            raise InputError(f"{self.path} has two events files, {matches[0].name} and {matches[1].name}. Keep one.")
        return matches[0] if matches else self._find_bids_sidecar("events")

    @cached_property
    def channels_path(self) -> Path | None:
        """The table of channel types: `NAME_channels.tsv`, or the BIDS sidecar."""
        path = self.path.with_name(f"{self.stem}_channels.tsv")
        return path if path.is_file() else self._find_bids_sidecar("channels")

    @cached_property
    def time_table_paths(self) -> list[Path]:
        """The BIDS tables that may state the time of the recording: `*_scans.tsv`, then `*_sessions.tsv`."""
        if self.bids_root is None:
            return []
        directories = [parent for parent in self.path.parents[:3] if self.bids_root in parent.parents]
        return [
            path for kind in ("scans", "sessions") for parent in directories for path in parent.glob(f"sub*_{kind}.tsv")
        ]

    @cached_property
    def brainvision_paths(self) -> dict[str, Path]:
        """The DataFile and MarkerFile. Files of the header's name come first: a renamed header names the old ones."""
        if self.path.suffix.lower() not in (".vhdr", ".ahdr"):
            return {}
        paths = {}
        for key, value in re.findall(rb"^(DataFile|MarkerFile)=(.+?)\s*$", self.path.read_bytes(), re.MULTILINE):
            declared_path = self.path.parent / os.fsdecode(value)
            renamed_path = self.path.with_suffix(declared_path.suffix)
            if not renamed_path.is_file() and not declared_path.is_file():
                raise InputError(f"{self.path} needs {declared_path.name}, which is not beside it.")
            paths[key.decode()] = renamed_path if renamed_path.is_file() else declared_path
        return paths

    def list_paths(self) -> list[Path]:
        """Return every file that reading the recording may open."""
        sidecars = [path for path in (self.events_path, self.channels_path, *self.time_table_paths) if path]
        if self.path.is_dir():
            return [*sorted(path for path in self.path.rglob("[!.]*") if path.is_file()), *sidecars]
        return [self.path, *self._list_companions(), *sidecars]

    def _list_companions(self) -> list[Path]:
        suffix = self.path.suffix.lower()
        if self.brainvision_paths or suffix in SELF_CONTAINED_SUFFIXES:
            return list(self.brainvision_paths.values())
        siblings = sorted(path for path in self.path.parent.iterdir() if path.is_file() and path != self.path)
        if suffix == ".fif":
            stem = re.escape(re.split(r"_split-|\.fif", self.path.name)[0])
            return [path for path in siblings if re.fullmatch(rf"{stem}(-\d+|_split-.+)\.fif", path.name)]
        if suffix == ".set":
            data_paths = [path for path in siblings if path.suffix.lower() == ".fdt"]
            return [path for path in data_paths if path.stem == self.path.stem] or data_paths
        return [path for path in siblings if path.name.startswith(f"{self.path.stem}.")]

    def _find_bids_sidecar(self, kind: str) -> Path | None:
        if self.bids_root is None:
            return None
        from mne_bids import get_bids_path_from_fname

        try:
            bids_path = get_bids_path_from_fname(self.path, check=False, verbose="error")
            sidecar_path = bids_path.find_matching_sidecar(kind, ".tsv", on_error="ignore")
        except (KeyError, ValueError, RuntimeError) as error:
            raise InputError(f"{self.path} is not named as BIDS asks: {error}") from error
        return Path(sidecar_path) if sidecar_path else None


def find_recordings(
    directory: Path, exclude_files: Sequence[str] = (), tasks: Sequence[str] = ()
) -> list[RecordingFile]:
    """Find the recordings in `directory`.

    Parameters
    ----------
    directory : Path
        A directory, or a single recording, whose name need not state its subject.
    exclude_files : sequence of str, optional
        Names, paths or glob patterns of recordings to skip. Each must match a recording.
    tasks : sequence of str, optional
        The only tasks to include.

    Returns
    -------
    list of RecordingFile
        Sorted by the names of subject, session and run, each of which has one spelling.
    """
    if is_recording(directory):
        return [_parse_path(directory, directory.parent, None, default_subject="1")]
    paths = list_recording_paths(directory)
    if not paths:
        raise InputError(
            f"{directory} holds no EDF, BDF, GDF, BrainVision, EEGLAB, FIF or XDF file, and no other recording that "
            "MNE reads. For another format, such as CSV, give --dataset a Python file that defines an eegboard.Dataset."
        )
    excluded_paths = set()
    for pattern in exclude_files:
        matches = {path for path in paths if _matches_pattern(path, directory, pattern)}
        if not matches:
            raise InputError(f"--exclude-files {pattern!r} matches no recording in {directory}.")
        excluded_paths |= matches
    bids_root = directory if (directory / "dataset_description.json").is_file() else None
    files = [_parse_path(path, directory, bids_root) for path in paths if path not in excluded_paths]
    if not files:
        raise InputError(f"--exclude-files matches every recording in {directory}.")
    if tasks:
        files = _select_tasks(files, tasks)
    files = _assign_unique_runs(_merge_spellings(files), directory)
    return sorted(files, key=lambda file: list(map(get_natural_sort_key, (file.subject, file.session, file.run))))


def list_recording_paths(directory: Path) -> list[Path]:
    """Return the sorted paths of the recordings under `directory`."""

    def raise_input_error(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.")

    paths = []
    entry_count = 0
    for parent_name, directory_names, file_names in os.walk(directory, onerror=raise_input_error, followlinks=True):
        parent = Path(parent_name)
        if parent != directory and parent.parent.resolve().is_relative_to(parent.resolve()):
            directory_names.clear()  # a symbolic link to an ancestor
            continue
        entry_count += len(directory_names) + len(file_names)
        if entry_count > MAX_ENTRIES:
            raise InputError(f"{directory} holds more than {MAX_ENTRIES:,} files, the limit for a dataset.")
        names = [name for name in (*directory_names, *file_names) if RECORDING_NAME.fullmatch(name)]
        paths += [parent / name for name in names if is_recording(parent / name)]
        directory_names[:] = [
            name
            for name in directory_names
            if name not in SKIPPED_DIRECTORIES and not name.startswith(".") and not is_recording(parent / name)
        ]
    return sorted(paths)


def is_recording(path: Path) -> bool:
    """Return whether `path` is the main file, or the directory, of one recording."""
    suffix = path.suffix.lower()
    if not RECORDING_NAME.fullmatch(path.name) or path.name.startswith(".") or OTHER_FIF.search(path.name):
        return False
    if suffix in DIRECTORY_SUFFIXES or path.is_dir():
        return suffix in DIRECTORY_SUFFIXES and path.is_dir()
    if suffix in HEADER_SUFFIXES and path.with_suffix(HEADER_SUFFIXES[suffix]).is_file():
        return True
    if suffix in SIGNATURES:
        try:
            with path.open("rb") as stream:
                return bool(re.match(SIGNATURES[suffix], stream.read(16)))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    return suffix not in HEADER_SUFFIXES


def _matches_pattern(path: Path, directory: Path, pattern: str) -> bool:
    """Return whether `pattern` is, or matches as a glob, the path or any sequence of its components."""
    pattern = pattern.replace("\\", "/").removeprefix("./").rstrip("/").lower()
    parts = path.relative_to(directory).parts
    candidates = ["/".join(parts[start:stop]) for stop in range(1, len(parts) + 1) for start in range(stop)]
    candidates += [path.as_posix(), path.absolute().as_posix()]
    # A wildcard must not match the directories above the dataset.
    is_glob_match = any(fnmatchcase(candidate.lower(), pattern) for candidate in candidates[:-2])
    is_prefixed = pattern.startswith((f"{directory.as_posix().lower()}/", "/"))
    is_path_match = is_prefixed and any(fnmatchcase(candidate.lower(), pattern) for candidate in candidates[-2:])
    return is_glob_match or is_path_match or pattern in map(str.lower, candidates)


def _parse_path(path: Path, directory: Path, bids_root: Path | None, default_subject: str = "") -> RecordingFile:
    relative_path = path.relative_to(directory).as_posix()
    entities = {}
    for entity, pattern in ENTITY_PATTERNS.items():
        names = ["".join(groups) for groups in pattern.findall(relative_path)]
        if entity == "session":
            names = DATED_SESSION.findall(relative_path) or names
        if entity != "task" and len(set(map(get_identifier_key, names))) > 1:
            raise InputError(f"{path} names more than one {entity}: {', '.join(dict.fromkeys(names))}.")
        if names:
            entities[entity] = names[0]
        elif match := pattern.fullmatch(directory.resolve().name):
            entities[entity] = match[1] or match[2]
    if not entities.setdefault("subject", default_subject):
        raise InputError(
            f"{path} does not say whose it is. Put sub-NAME in its name or in a directory's, as in sub-01/, or skip "
            "it with --exclude-files."
        )
    session, run, task = entities.get("session", "1"), entities.get("run", "1"), entities.get("task", "")
    return RecordingFile(path, entities["subject"], session, run, task, bids_root)


def _select_tasks(files: list[RecordingFile], tasks: Sequence[str]) -> list[RecordingFile]:
    available_tasks = {file.task.lower(): file.task for file in files if file.task}
    keys = [task.strip().lower().removeprefix("task-") for task in tasks]
    for key in keys:
        if key not in available_tasks:
            raise build_unknown_name_error("--bids-task", key, available_tasks.values())
    return [file for file in files if file.task.lower() in keys]


def _merge_spellings(files: list[RecordingFile]) -> list[RecordingFile]:
    subjects: dict[str, str] = {}
    sessions: dict[str, str] = {}
    return [
        replace(
            file,
            subject=subjects.setdefault(get_identifier_key(file.subject), file.subject),
            session=sessions.setdefault(get_identifier_key(file.session), file.session),
        )
        for file in files
    ]


def _assign_unique_runs(files: list[RecordingFile], directory: Path) -> list[RecordingFile]:
    """Name the runs that are not unique in their session after their files, or else after their paths."""
    for uses_path in (False, True):
        counts = Counter((file.subject, file.session, file.run) for file in files)
        renamed_files = []
        for file in files:
            run = file.path.relative_to(directory).as_posix() if uses_path else file.path.stem
            renamed_files.append(replace(file, run=run) if counts[file.subject, file.session, file.run] > 1 else file)
        files = renamed_files
    return files
