"""`DataConfig`: a dataset with the options that select its trials. `--help` imports it, so it imports no NumPy."""

# ruff: noqa: RUF009  # `_declare_option` returns a `dataclasses.field`

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from eegboard._utils.errors import InputError, build_unknown_name_error
from eegboard.datasets.naming import MICROVOLTS, get_event_key, parse_unit
from eegboard.datasets.paradigms import PARADIGMS

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from eegboard.datasets.trials import Names

MAX_WINDOW_SECONDS = 120
MAX_LISTED_EVENTS = 12


def format_flag(option_name: str) -> str:
    """Return the command-line flag of a `DataConfig` field, such as "--pick-channels"."""
    return "--" + option_name.replace("_", "-")


def _parse_text(value: Any, flag: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike) or not str(value).strip():
        raise InputError(f"{flag} must be a non-empty string, got {value!r}.")
    return str(value).strip()


def _parse_boolean(value: Any, flag: str) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{flag} must be true or false, got {value!r}.")
    return value


def _parse_names(value: Any, flag: str) -> tuple[str, ...]:
    if isinstance(value, str):
        items: Iterable[Any] = re.split("[,;]", value)
    elif isinstance(value, Iterable):
        items = value
    else:
        items = [value]
    names = [str(item).strip() for item in items]
    unique_names = tuple(dict.fromkeys(name for name in names if name))
    if not unique_names:
        raise InputError(f"{flag} must list at least one name, separated by commas, got {value!r}.")
    return unique_names


def _parse_classes(value: Any, flag: str) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        value = [f"{event}={class_name}" for event, class_name in value.items()]
    if isinstance(value, str) and not value.strip(",; "):
        raise InputError(f"{flag} names no class. Write, for example, left,right.")
    entries = _parse_names(value, flag)
    class_by_event: dict[str, str] = {}
    for entry in entries:
        event, class_name = _split_class_entry(entry)
        if not event:
            raise InputError(f"{flag} takes EVENT or EVENT=CLASS, got {entry!r}.")
        previous_name = class_by_event.setdefault(get_event_key(event), class_name)
        if get_event_key(previous_name) != get_event_key(class_name):
            raise InputError(f"{flag} maps the event {event!r} to both {previous_name!r} and {class_name!r}.")
    return entries


def _split_class_entry(entry: str) -> tuple[str, str]:
    event, _, class_name = entry.partition("=")
    return event.strip(), class_name.strip() or event.strip()


def _parse_interval(value: Any, flag: str, description: str) -> tuple[float, float]:
    items = re.split(r"[,;\s]+|(?<=\d)[-–]", value.strip()) if isinstance(value, str) else value
    try:
        lower_bound, upper_bound = map(float, items)
    except (TypeError, ValueError):
        raise InputError(f"{flag} takes two numbers, {description}, got {value!r}.") from None
    if not -math.inf < lower_bound < upper_bound < math.inf:
        raise InputError(
            f"{flag} takes {description}, finite and ascending, got {lower_bound:g} and {upper_bound:g}: "
            f"a {flag.split()[-1].lstrip('-')} ends after it starts."
        )
    return lower_bound, upper_bound


def parse_window(value: Any, flag: str) -> tuple[float, float]:
    """Return `value` as the start and stop of a trial in seconds, or raise `InputError` that names `flag`."""
    start, stop = _parse_interval(value, flag, "a start and a stop in seconds after the cue")
    if stop - start > MAX_WINDOW_SECONDS:
        raise InputError(f"{flag} must last at most {MAX_WINDOW_SECONDS} s, got {start:g} to {stop:g} s.")
    return start, stop


def _parse_band(value: Any, flag: str) -> tuple[float, float]:
    low_hz, high_hz = _parse_interval(value, flag, "a lower and an upper frequency in Hz")
    if low_hz < 0 or 0 < low_hz < 0.01:
        raise InputError(f"{flag} must start at 0 Hz (no high-pass filter) or at 0.01 Hz or more, got {low_hz:g}.")
    return low_hz, high_hz


def _parse_unit(value: Any, flag: str) -> str:
    unit = parse_unit(_parse_text(value, flag))
    if unit is None:
        raise build_unknown_name_error("unit", str(value), MICROVOLTS)
    return unit


def _parse_paradigm(value: Any, flag: str) -> str:
    name = re.sub(r"[\s_]+", "-", _parse_text(value, flag).lower())
    if name not in PARADIGMS:
        raise build_unknown_name_error("paradigm", str(value), PARADIGMS)
    return name


def _declare_option(
    default: Any, parser: Callable[[Any, str], Any], cli_type: Any, metavar: str | None, help_text: str
) -> Any:
    metadata = {"parser": parser, "cli_type": cli_type, "metavar": metavar, "help": help_text}
    return field(default=default, kw_only=True, metadata=metadata)


@dataclass(frozen=True)
class DataConfig:
    """A dataset with the options that select its trials.

    Arguments are validated and normalized on construction. A list of names may be a sequence or a comma-separated
    string, and None selects the default.

    Parameters
    ----------
    dataset : str, path or Dataset
        A built-in name, ``"moabb:NAME"``, a directory of recordings, a Python file or a `Dataset`.
    subjects : str or iterable, optional
        Subjects, such as ``"1-8,15"`` or ``[1, 2]``. Default: all.
    classes : str, sequence or mapping, optional
        Events that are trials, each as ``EVENT`` or ``EVENT=CLASS``. Default: all events.
    window : (float, float), optional
        Start and stop of a trial, in seconds after the cue. The stop is excluded.
    unit : {"V", "mV", "uV", "nV"}, optional
        Unit of the stored values, which overrides the unit that files declare.
    paradigm : {"motor-imagery", "p300", "ssvep", "continuous"}, optional
        Paradigm of a directory or of data in memory. It sets the default band, window and ranking metric.
    band : (float, float), optional
        Passband in Hz.
    pick_channels : str or sequence, optional
        The only channels to use, whatever their names and types.
    drop_channels : str or sequence, optional
        Channels to exclude.
    event_source : str, optional
        Source of the events: a column of the events table, a trigger channel, an XDF stream or ``"annotations"``.
    bids_task : str, optional
        The BIDS task to read, or several separated by commas.
    session_order : str or sequence, optional
        Session names in chronological order.
    exclude_files : str or sequence, optional
        Glob patterns of recordings to skip, matched against file names and paths.
    train_dataset : str, optional
        Name or path of another dataset to train on.
    moabb_compatible : bool, default False
        Whether to use MOABB's band, window, non-causal filter, folds and metric.

    Raises
    ------
    InputError
        If an argument is invalid.
    """

    dataset: Any = None
    subjects: Any = None
    classes: Any = _declare_option(
        (), _parse_classes, str, "EVENT[=CLASS],...", "The events that are trials. Default: all events."
    )
    window: Any = _declare_option(
        None, parse_window, tuple[float, float], "START STOP", "Seconds after the cue. Default: the dataset's."
    )
    unit: str | None = _declare_option(None, _parse_unit, str, None, "Unit of the stored values: V, mV, uV or nV.")
    paradigm: str | None = _declare_option(
        None, _parse_paradigm, str, "NAME", f"Paradigm of a directory: {', '.join(PARADIGMS)}."
    )
    band: Any = _declare_option(
        None, _parse_band, tuple[float, float], "LOW HIGH", "Passband in Hz. Default: the dataset's."
    )
    pick_channels: Any = _declare_option((), _parse_names, str, "NAME,...", "Use only these channels.")
    drop_channels: Any = _declare_option((), _parse_names, str, "NAME,...", "Exclude these channels.")
    event_source: str | None = _declare_option(
        None, _parse_text, str, "NAME", "A column of the events table, a trigger channel, or annotations."
    )
    bids_task: str | None = _declare_option(None, _parse_text, str, "NAME", "Read only this task of a BIDS dataset.")
    session_order: Any = _declare_option((), _parse_names, str, "NAME,...", "Session names in chronological order.")
    exclude_files: Any = _declare_option(
        (), _parse_names, str, "PATTERN,...", "Skip the recordings whose names or paths match."
    )
    train_dataset: str | None = _declare_option(
        None, _parse_text, str, "DATASET", "Train on this dataset, and test on --dataset."
    )
    moabb_compatible: bool = _declare_option(
        False, _parse_boolean, bool, None, "Use MOABB's band, window, filter, shuffled folds and metric."
    )

    def __post_init__(self) -> None:
        if isinstance(self.dataset, os.PathLike):
            object.__setattr__(self, "dataset", os.fspath(self.dataset))
        if self.subjects is not None and not isinstance(self.subjects, str):
            subjects = self.subjects if isinstance(self.subjects, Iterable) else [self.subjects]
            object.__setattr__(self, "subjects", tuple(map(str, subjects)))
        for option in fields(self):
            value = getattr(self, option.name)
            if not option.metadata:
                continue
            if value is None or (isinstance(value, tuple) and not value):
                value = option.default
            else:
                value = option.metadata["parser"](value, format_flag(option.name))
            object.__setattr__(self, option.name, value)

    @property
    def options(self) -> dict[str, Any]:
        """The options that are set, as JSON values. ``DataConfig(name, **config.options)`` restores them."""
        options = {}
        for name in get_option_names():
            value = getattr(self, name)
            if value:
                options[name] = list(value) if isinstance(value, tuple) else value
        return options

    @property
    def class_by_event(self) -> dict[str, str]:
        """The class of each event in `classes`, by `get_event_key`."""
        pairs = map(_split_class_entry, self.classes)
        return {get_event_key(event): class_name for event, class_name in pairs}

    def select_events(self, event_names: Sequence[str]) -> "tuple[NDArray[np.bool_], Names, list[str]]":
        """Apply `classes` to a sequence of events.

        Parameters
        ----------
        event_names : sequence of str, length n_events

        Returns
        -------
        is_selected : ndarray of bool, shape (n_events,)
        labels : ndarray of str, shape (n_selected,)
            The class of each selected event.
        notes : list of str
            A note that lists the other events, if there are any.
        """
        import numpy as np

        class_by_event = self.class_by_event
        if class_by_event:
            labels = np.array([class_by_event.get(get_event_key(name), "") for name in event_names], dtype=str)
        else:
            labels = np.array(event_names, dtype=str)
        is_selected = labels != ""
        other_counts = Counter(np.array(event_names, dtype=str)[~is_selected].tolist())
        other_names = sorted(name for name, _ in other_counts.most_common(MAX_LISTED_EVENTS))
        notes = [f"events left out, as not among the classes: {', '.join(other_names)}"] if other_names else []
        return is_selected, labels[is_selected], notes


def get_option_names() -> list[str]:
    """Return the fields of `DataConfig` that are options of the command line and keys of a TOML file."""
    return [option.name for option in fields(DataConfig) if option.metadata]
