"""The exceptions with which input is refused."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The input is invalid. The message names the cause, and the command line shows it without a traceback."""


class NotApplicable(InputError):
    """A protocol or a method cannot be used on this data, although neither is invalid."""


def build_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not among `known_names`, with the closest match if there is one."""
    names_by_key = {known_name.lower(): known_name for known_name in known_names}
    if matches := get_close_matches(name.lower(), names_by_key, n=1):
        return InputError(f"Unknown {kind} {name!r}. Did you mean {names_by_key[matches[0]]!r}?")
    return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(names_by_key.values()) or '(none)'}.")
