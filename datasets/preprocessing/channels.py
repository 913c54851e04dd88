"""Channel names and types: one spelling per electrode, and the separation of EEG from other sensors."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from eegboard._utils.errors import InputError
from eegboard.datasets.trials import Trials

_POSITION = r"(?:N?FP|AF[PF]?|FF[CT]|FCC?|FTT?|C?CP|T?TP|[CT]PP|PPO|POO?|OI|CB|[NFCTPOIAM])(?:Z|\d{1,2}H?)"
_NAMED_REFERENCE = r"REF\d?|[LR]E|AVG?|AVE|C?AR|ORG|GND|CMS|LM|A12|[AM]1[+/]?[AM]2"
ELECTRODE = re.compile(_POSITION, re.IGNORECASE)  # the 10-05 system
DERIVATION = re.compile(rf"({_POSITION})\.*(?: ?[ _:-] ?(?:({_NAMED_REFERENCE})|({_POSITION})))?", re.IGNORECASE)
NUMBERED_EEG = re.compile(r"(?:EEG)?\d*")
NUMBERED_SERIES = re.compile(r"([a-wyz]|ch|chan|channel|el|elec|electrode)[ _-]?\d+", re.IGNORECASE)
TRIGGER = re.compile(r"(?<![a-z])(status|trig|trg|ttl|sti(?![a-ln-z])|mark|mrk|event|din\b|din\d)", re.IGNORECASE)
OTHER_SENSOR = re.compile(
    r"e[ockmx]g|aux|(?<![a-z])([hv]eo|[lr]oc|resp|gsr|eda|temp|plet|ppg|pulse|s[ap]o2|acc|gyr|erg|misc|count|time"
    r"|sample|batt|phot|audio|label|class|target|bip(?![a-z])|dc ?\d|[ce]q[_. ])",
    re.IGNORECASE,
)
ALIASES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
EAR_ELECTRODES = ("A1", "A2", "M1", "M2")
MIN_SERIES_LENGTH = 16


@lru_cache(maxsize=4096)
def standardize_channel_name(name: str) -> str:
    """Return the 10-10 spelling of a name such as "Fc5.", "EEG FP1-REF" or "T3". Other names lose their padding."""
    return get_standard_names([name])[0]


def get_standard_names(names: Iterable[str]) -> list[str]:
    """Return the standard name of each channel of one recording.

    A reference suffix is removed if it names no electrode, an ear, or the reference of most derivations. Otherwise
    the channel is bipolar, and keeps both electrodes in its name.
    """
    bare_names = [_strip_prefix(name) for name in names]
    matches = [DERIVATION.fullmatch(name) for name in bare_names]
    spellings = {_format_position(match[1]) for match in matches if match}
    unreferenced = {_format_position(match[1]) for match in matches if match and not match[3]}
    reference_counts = Counter(_format_position(match[3]) for match in matches if match and match[3])

    def resolve_alias(position: str) -> str:
        alias = ALIASES.get(position, position)
        return position if alias in spellings else alias

    standard_names = []
    for name, match in zip(bare_names, matches, strict=True):
        if not match:
            standard_names.append(name)
            continue
        position = _format_position(match[1])
        reference = _format_position(match[3] or "")
        is_ear_reference = reference in EAR_ELECTRODES and position not in EAR_ELECTRODES
        is_common_reference = 2 * reference_counts[reference] > reference_counts.total() + len(unreferenced)
        if not reference or ((is_ear_reference or is_common_reference) and position not in unreferenced):
            standard_names.append(resolve_alias(position))
        else:
            standard_names.append(f"{resolve_alias(position)}-{resolve_alias(reference)}")
    return standard_names


def find_channel_indices(names: Sequence[str], required_channels: Sequence[str], source: str) -> list[int]:
    """Return the index in `names` of each required channel, in any spelling. Raise `InputError` if one is absent."""
    indices = match_channels(names, required_channels)
    missing_channels = [name for name in required_channels if name not in indices]
    if missing_channels:
        raise InputError(
            f"{source} lacks the channels {', '.join(missing_channels)}. It has {', '.join(names)}. "
            "Choose channels that all recordings have with --pick-channels or --drop-channels."
        )
    return [indices[name] for name in required_channels]


def match_channels(names: Sequence[str], queries: Iterable[str]) -> dict[str, int]:
    """Return the index in `names` of each of `queries` that is among them, in any spelling."""
    index_by_key = {name.lower(): index for index, name in enumerate(get_standard_names(names))}
    index_by_key |= {_strip_prefix(name).lower(): index for index, name in enumerate(names)}
    indices = {}
    for query in queries:
        for key in (standardize_channel_name(query).lower(), _strip_prefix(query).lower()):
            if key in index_by_key:
                indices[query] = index_by_key[key]
    return indices


def select_channels(
    names: Sequence[str],
    types: Sequence[str] | None,
    source: str,
    pick_channels: Sequence[str] = (),
    drop_channels: Sequence[str] = (),
) -> tuple[dict[int, str], list[str]]:
    """Select the channels of one recording that are used as EEG.

    Parameters
    ----------
    names : sequence of str
    types : sequence of str or None
        Declared type of each channel: "eeg", another type, or "" if none is declared.
    source : str
        Name of the recording, for messages.
    pick_channels : sequence of str, optional
        The channels to select, whatever their names and types.
    drop_channels : sequence of str, optional
        Channels to exclude, if the recording has them.

    Returns
    -------
    selection : dict
        The standard name of each selected channel, by its index in `names`.
    notes : list of str
        Notes that list the other channels.
    """
    standard_names = get_standard_names(names)
    dropped_indices = set(match_channels(names, drop_channels).values())
    notes = []
    if pick_channels:
        indices = find_channel_indices(names, pick_channels, source)
    else:
        types = types or [""] * len(names)
        indices = [index for index, name in enumerate(names) if types[index] in ("", "eeg") and is_eeg_name(name)]
        if other_names := [name for index, name in enumerate(names) if index not in indices]:
            notes.append(f"channels left out, as not EEG: {', '.join(other_names)}")
        electrodes = _find_electrodes([standard_names[index] for index in indices])
        if len(electrodes) > 1 or "eeg" in types:
            unknown = [index for index in indices if standard_names[index] not in electrodes and not types[index]]
            indices = [index for index in indices if index not in unknown]
            if unknown_names := [names[index] for index in unknown if index not in dropped_indices]:
                notes.append(
                    f"channels left out, as not known electrodes: {', '.join(unknown_names)} "
                    "(--pick-channels includes them)"
                )
    selection = {index: standard_names[index] for index in indices if index not in dropped_indices}
    if not selection:
        raise InputError(f"{source} has no EEG channel among {', '.join(names[:12])}. Name them with --pick-channels.")
    _check_unique_names([names[index] for index in selection], list(selection.values()), source)
    return selection, notes


def is_eeg_name(name: str) -> bool:
    """Return False if `name` denotes a trigger or another sensor. Most formats type every channel as EEG."""
    return not (TRIGGER.search(name) or OTHER_SENSOR.search(name))


def is_electrode_name(name: str) -> bool:
    """Return whether `name` is a position of the 10-05 system, with or without a prefix and a reference."""
    return bool(DERIVATION.fullmatch(_strip_prefix(name)))


def interpolate_channels(trials: Trials, bad_channels: Sequence[str]) -> Trials:
    """Replace `bad_channels` by spherical splines, or by the mean of the others if positions are unknown."""
    import mne

    is_bad = np.isin(trials.channels, bad_channels)
    X = trials.X.copy()
    X[:, is_bad] = X[:, ~is_bad].mean(axis=1, keepdims=True)
    with mne.use_log_level("error"):
        montage = mne.channels.make_standard_montage("spherical_1005")
        if len(X) and set(trials.channels) <= set(montage.ch_names):
            info = mne.create_info(list(trials.channels), trials.sfreq, "eeg").set_montage(montage)
            info["bads"] = list(bad_channels)
            X = mne.EpochsArray(X, info).interpolate_bads().get_data().astype(np.float32)
    return replace(trials, X=X)


@lru_cache(maxsize=4096)
def _strip_prefix(name: str) -> str:
    name = name.strip(" .\t\0")
    if match := re.fullmatch(r"EEG[\s:_.-]*(\d+)", name, re.IGNORECASE):
        return f"EEG{match[1]}"
    return re.sub(rf"^(EEG[\s:_.-]+|EEG(?={_POSITION}$))", "", name, flags=re.IGNORECASE)


def _format_position(position: str) -> str:
    return position.upper().replace("FP", "Fp").replace("Z", "z").replace("H", "h")


def _find_electrodes(standard_names: Sequence[str]) -> set[str]:
    """Return the names that denote electrodes: standard positions, or members of a cap's numbered series."""
    positions = {name for name in standard_names if ELECTRODE.fullmatch(name) or NUMBERED_EEG.fullmatch(name)}
    derivations = {name for name in standard_names if DERIVATION.fullmatch(name)} - positions
    # A few bipolar channels beside referential ones usually record the eyes or the ears.
    electrodes = positions | derivations if len(derivations) >= len(positions) else set(positions)
    series: dict[str, set[str]] = {}
    for name in standard_names:
        if match := NUMBERED_SERIES.fullmatch(name):
            series.setdefault(match[1].lower(), set()).add(name)
    if not electrodes:
        return electrodes
    for members in series.values():
        if len(members) >= MIN_SERIES_LENGTH or len(members) > len(positions - members):
            electrodes |= members
    return electrodes


def _check_unique_names(names: Sequence[str], standard_names: Sequence[str], source: str) -> None:
    name_by_key: dict[str, str] = {}
    for name, standard_name in zip(names, standard_names, strict=True):
        key = standard_name.lower()
        if key in name_by_key:
            raise InputError(f"{source}: the channels {name_by_key[key]!r} and {name!r} both mean {standard_name}.")
        name_by_key[key] = name
