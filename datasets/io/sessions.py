"""The chronological order of sessions and runs, from their dates or their names."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime

from eegboard._utils.errors import InputError
from eegboard.datasets.naming import get_identifier_key, get_natural_sort_key

# What writers store in place of an unknown or anonymized time.
PLACEHOLDER_DATES = (date(1970, 1, 1), date(1985, 1, 1))
PLACEHOLDER_TIME = datetime(2000, 1, 1, tzinfo=UTC)
ROLE = re.compile(r"(?<![a-z])(?:(train(?:ing)?)|test(?:ing)?)$", re.IGNORECASE)
MAX_ORDINAL_DIGITS = 4  # a longer number may be a date with the day first


def parse_time(value: object) -> datetime | None:
    """Return a datetime or an ISO string as an aware datetime, or None if it is neither or is a placeholder."""
    try:
        time = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
    except ValueError:
        return None
    time = time if time.tzinfo else time.replace(tzinfo=UTC)
    return None if time.date() in PLACEHOLDER_DATES or time == PLACEHOLDER_TIME else time


def parse_session_date(session: str) -> datetime | None:
    """Return the date that a session's name is, such as "20240131" or "2024-01-31", or None."""
    return parse_time(session) if re.fullmatch(r"(199|20[0-4])\d-?\d\d-?\d\d(T.+)?", session) else None


def format_date(time: datetime | None) -> str:
    """Return the day of `time` in ISO format, or "" for None."""
    return time.date().isoformat() if time else ""


def sort_chronologically(
    times: Mapping[str, datetime | None], declared_order: Sequence[str] = ()
) -> tuple[list[str], bool]:
    """Sort the sessions of a subject, or the runs of a session.

    The order is `declared_order` if there is one, else that of the times if they are all known and distinct, else
    that of the names if they differ only in one number or are "train" and "test".

    Parameters
    ----------
    times : mapping
        The start time of each session, or None if it is unknown, by name.
    declared_order : sequence of str, optional
        The value of `--session-order`.

    Returns
    -------
    names : list of str
    is_known : bool
        False if the order cannot be determined. `names` then has the order of `times`.
    """
    names = list(times)
    if declared_order:
        index_by_key = {get_identifier_key(name): index for index, name in enumerate(declared_order)}
        for name in names:
            if get_identifier_key(name) not in index_by_key:
                raise InputError(f"--session-order {','.join(declared_order)} does not list the session {name!r}.")
        return sorted(names, key=lambda name: index_by_key[get_identifier_key(name)]), True
    known_times = {name: time for name, time in times.items() if time}
    if len(set(known_times.values())) == len(names):
        return sorted(names, key=known_times.__getitem__), True
    if len(names) == 1 or _are_numbered(names):
        ordered_names = sorted(names, key=get_natural_sort_key)
    elif len(names) == 2 and {bool(match[1]) for match in map(ROLE.search, names) if match} == {True, False}:
        ordered_names = sorted(names, key=lambda name: "train" not in name.lower())
    else:
        return names, False
    ordered_times = [known_times[name] for name in ordered_names if name in known_times]
    return ordered_names, ordered_times == sorted(ordered_times)


def _are_numbered(names: Sequence[str]) -> bool:
    """Return whether `names` differ only in one ordinal number, apart from a "train" or "test" suffix."""
    keys = [get_natural_sort_key(ROLE.sub("", name)) for name in names]
    if len(set(map(len, keys))) > 1:
        return False
    differing_parts = [parts for parts in zip(*keys, strict=True) if len(set(parts)) > 1]
    if len(differing_parts) != 1 or len(set(differing_parts[0])) != len(names):
        return False
    return all(isinstance(part, int) and len(str(part)) <= MAX_ORDINAL_DIGITS for part in differing_parts[0])
