"""`Dataset`: which subjects exist, and how to read one."""

import math
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from eegboard._utils.errors import InputError, NotApplicable, build_unknown_name_error
from eegboard.datasets.data_config import parse_window
from eegboard.datasets.naming import get_identifier_key
from eegboard.datasets.paradigms import DEFAULT_PARADIGM, PARADIGMS
from eegboard.datasets.priors import Prior
from eegboard.datasets.recording import Recording
from eegboard.datasets.trials import Band, Trials

PARADIGM_DEFAULT = (math.nan, math.nan)  # sentinel for `window` and `band`
MAX_LISTED_SUBJECTS = 8


@dataclass(frozen=True, eq=False)
class Dataset:
    """A source of trials.

    Parameters
    ----------
    name : str
    subjects : sequence of str
    files : callable
        Returns the paths that `read` opens for a subject, and downloads missing files. Their checksums identify the
        data.
    read : callable
        Yields a subject's `Recording` or `Trials` objects in chronological order.
    window : (float, float), optional
        Start and stop of a trial, in seconds after the cue. The stop is excluded. Default: the paradigm's.
    band : (float, float) or None, optional
        Passband in Hz, or None if the signals are already filtered. Default: the paradigm's.
    channels : sequence of str, optional
        Channels to use. Default: the EEG channels of the first recording.
    rate : float, optional
        Sampling rate of the trials in Hz. Default: that of the first recording.
    priors : callable, optional
        Returns the `Prior` of each modality.
    protocols : sequence of str, optional
        Protocols to run when none is specified.
    description : str, optional
    simulated : bool, default False
        Whether the signals are simulated. They are then labelled so, and are not screened for recording faults.
    version : int, default 1
        Increment it when the trials are meant to change.
    options : mapping, optional
        Any other JSON values that determine the trials.
    paradigm : {"motor-imagery", "p300", "ssvep", "continuous"}, default "motor-imagery"
    pick_channels, drop_channels : sequence of str, optional
        The `DataConfig` options of these names.
    epoch_start : float, optional
        Time of the first sample of the `Trials` that `read` yields, in seconds after the cue. If it is set, they are
        cropped to `window`.
    causal_filter : bool, default True
        If False, recordings are filtered as in MOABB, and samples after a trial's window influence the trial.
    note : str, optional
        A caveat that is shown beside every score on this dataset, such as a confound in its design.
    """

    name: str
    subjects: Sequence[str]
    files: Callable[[str], Iterable[Path]]
    read: Callable[[str], Iterable[Recording | Trials]]
    window: tuple[float, float] = PARADIGM_DEFAULT
    band: Band | None = PARADIGM_DEFAULT
    channels: Sequence[str] | None = None
    rate: float | None = None
    priors: Callable[[], Mapping[str, Prior]] = dict
    protocols: Sequence[str] = ("cross-session", "loso")
    description: str = ""
    simulated: bool = False
    version: int = 1
    options: Mapping[str, object] = field(default_factory=dict)
    paradigm: str = DEFAULT_PARADIGM
    pick_channels: Sequence[str] = ()
    drop_channels: Sequence[str] = ()
    epoch_start: float | None = None
    causal_filter: bool = True
    note: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "subjects", tuple(map(str, self.subjects)))
        if self.paradigm not in PARADIGMS:
            raise build_unknown_name_error("paradigm", self.paradigm, PARADIGMS)
        for name in ("window", "band"):
            if getattr(self, name) is PARADIGM_DEFAULT:
                object.__setattr__(self, name, getattr(PARADIGMS[self.paradigm], name))
        parse_window(self.window, f"{self.name}: window")

    def intersect_band(self, band: Band | None) -> Band | None:
        """Return the intersection of a method's `band` with the dataset's, in Hz. None means no filter."""
        if band is None or self.band is None:
            return band or self.band
        low_hz = max(band[0], self.band[0])
        high_hz = min(band[1], self.band[1])
        if low_hz >= high_hz:
            raise NotApplicable(f"{self.name} holds {self.band[0]:g}-{self.band[1]:g} Hz, outside the method's band.")
        return float(low_hz), float(high_hz)

    def select_subjects(self, subjects: str | Iterable[str | int] | None) -> tuple[str, ...]:
        """Resolve a selection of subjects.

        Parameters
        ----------
        subjects : str, iterable or None
            A string such as "1-8,15", a list of names, or None for all. 1 also matches "01".

        Returns
        -------
        tuple of str
            The subjects' names, in the dataset's order.
        """
        if subjects is None:
            return tuple(self.subjects)
        subject_by_key = {get_identifier_key(subject): subject for subject in self.subjects}
        names = _expand_ranges(subjects, self.subjects) if isinstance(subjects, str) else map(str, subjects)
        selected_subjects = set()
        for name in names:
            subject = name if name in self.subjects else subject_by_key.get(get_identifier_key(name))
            if subject is None:
                listed = self.subjects if len(self.subjects) <= MAX_LISTED_SUBJECTS else [*self.subjects[:3], "..."]
                raise InputError(
                    f"{self.name} has no subject {name!r}. It has {len(self.subjects)}: {', '.join(listed)}."
                )
            selected_subjects.add(subject)
        if not selected_subjects:
            raise InputError(f"{subjects!r} names no subject. Write, for example, 1-8,15.")
        return tuple(subject for subject in self.subjects if subject in selected_subjects)


def choose_default_protocols(session_counts: Sequence[int], paradigm: str = DEFAULT_PARADIGM) -> tuple[str, ...]:
    """Return the protocols to run when none is specified, from the session count of each selected subject."""
    protocols = []
    if min(session_counts) > 1:
        protocols.append("cross-session")
    if len(session_counts) > 1:
        protocols.append("loso")
    # The trials of a P300 run overlap and form one group, which `pooled` cannot split.
    return tuple(protocols) or ("within-session" if paradigm == "p300" else "pooled",)


def _expand_ranges(text: str, subjects: Container[str]) -> Iterator[str]:
    for part in filter(None, map(str.strip, text.split(","))):
        match = re.fullmatch(r"(\d+) *[-–] *(\d+)", part)
        if match and part not in subjects and int(match[1]) <= int(match[2]):
            yield from map(str, range(int(match[1]), int(match[2]) + 1))
        else:
            yield part
