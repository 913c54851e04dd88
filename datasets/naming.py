"""Normalization of the names of events, subjects, sessions and units."""

import re

MICROVOLTS = {"V": 1e6, "mV": 1e3, "uV": 1.0, "nV": 1e-3}  # microvolts per unit
_UNIT_SPELLINGS = {"micro|â?µ|\u03bc|\x83ê": "u", "milli": "m", "nano": "n", "volts?$": "v"}


def normalize_event_name(name: str) -> str:
    """Remove format-specific decoration from an event name: "Stimulus/S  1" and "1.0" both become "1"."""
    name = " ".join(name.split()).removeprefix("Comment/")
    match = re.fullmatch(r"(?:Stimulus/S ?)?(-?\d+)(?:[.,]0+)?", name)
    return match[1] if match else name


def get_event_key(name: str) -> str:
    """Return a key that is equal for all spellings of an event, such as "Left hand" and "left_hand"."""
    key = normalize_event_name(name).lower().replace("_", " ")
    match = re.fullmatch(r"(?:s ?)?(\d+)", key)
    return str(int(match[1])) if match else key


def get_identifier_key(name: str) -> str:
    """Return a key that is equal for all spellings of a subject, session or run, such as "sub-01", "1" and "1.0"."""
    key = re.sub(r"^(sub|ses|run)-", "", name.strip().lower())
    key = re.sub(r"^(\d+)\.0+$", r"\1", key)
    return re.sub(r"(?<![\d.])0+(?=\d)", "", key)


def get_natural_sort_key(name: str) -> list[str | int]:
    """Return a sort key that orders "run-2" before "run-10"."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name.lower())]


def parse_unit(text: str) -> str | None:
    """Return the key in `MICROVOLTS` for a spelling such as "UV" or "microVolts", or None if `text` is no voltage."""
    spelling = text.strip().lower()
    for pattern, abbreviation in _UNIT_SPELLINGS.items():
        spelling = re.sub(pattern, abbreviation, spelling)
    return next((unit for unit in MICROVOLTS if unit.lower() == spelling), None)
