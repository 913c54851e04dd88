"""Checks that a method suits a task's paradigm, and the stimulus frequencies of SSVEP classes."""

import re
from collections.abc import Iterable

from eegboard._utils.errors import NotApplicable
from eegboard.methods.contract import InputSpec

FREQUENCY_PATTERN = re.compile(r"(\d+(?:\.\d+)?)[ _]?(?:hz)?", re.IGNORECASE)
MIN_STIMULUS_HZ = 4.0  # smaller numbers are event codes, not frequencies


def check_paradigm(input_spec: InputSpec, *supported_paradigms: str) -> None:
    """Check the task's paradigm.

    Parameters
    ----------
    input_spec : InputSpec
    *supported_paradigms : str

    Raises
    ------
    NotApplicable
        If ``input_spec.paradigm`` is not one of `supported_paradigms`.
    """
    if input_spec.paradigm not in supported_paradigms:
        raise NotApplicable(
            f"The method requires the paradigm {' or '.join(supported_paradigms)}, "
            f"and the dataset's paradigm is {input_spec.paradigm}."
        )


def parse_stimulus_frequencies(classes: Iterable[str], sfreq: float) -> dict[str, float]:
    """Parse the stimulus frequencies from SSVEP class names such as ``"13"`` or ``"9.25Hz"``.

    Parameters
    ----------
    classes : iterable of str
    sfreq : float
        The sampling rate in Hz.

    Returns
    -------
    dict of str to float
        The frequency in Hz of each class that is named by one. Other classes, such as ``"rest"``, are omitted.

    Raises
    ------
    NotApplicable
        If more than one class is not named by a frequency, or a frequency is out of range.
    """
    frequencies = {}
    other_classes = []
    for class_name in map(str, classes):
        match = FREQUENCY_PATTERN.fullmatch(class_name)
        if match:
            frequencies[class_name] = float(match[1])
        else:
            other_classes.append(class_name)
    if len(other_classes) > 1 or not frequencies:
        raise NotApplicable(
            "SSVEP classes must be named by their stimulus frequency in Hz, except for one rest class, "
            f"got {', '.join(other_classes[:5])}. Rename them with --classes, for example EVENT=13."
        )
    for class_name, frequency in frequencies.items():
        if not MIN_STIMULUS_HZ <= frequency < sfreq / 2:
            raise NotApplicable(
                f"SSVEP class {class_name!r} must name a stimulus frequency of at least {MIN_STIMULUS_HZ:g} Hz and "
                f"below the Nyquist limit of {sfreq / 2:g} Hz."
            )
    return frequencies
