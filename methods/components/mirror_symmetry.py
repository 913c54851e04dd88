"""Left-right reflection of channels and classes."""

import re
from collections.abc import Sequence

import numpy as np

from eegboard.datasets.trials import Rows

OPPOSITE_SIDES = {"left": "right", "right": "left"}
LATERAL_CHANNEL_PATTERN = re.compile(r"([A-Za-z]|Fp|AF|FC|FT|CP|TP|PO)(\d+)")


def mirror_channel_name(name: str) -> str:
    """Return the 10-10 name of the contralateral channel.

    Parameters
    ----------
    name : str
        A channel name. Odd numbers denote the left hemisphere.

    Returns
    -------
    str
        ``"C4"`` for ``"C3"``. A midline or nonstandard name is returned unchanged.
    """
    match = LATERAL_CHANNEL_PATTERN.fullmatch(name)
    if match is None:
        return name
    number = int(match[2])
    mirrored_number = number + 1 if number % 2 else number - 1
    return f"{match[1]}{mirrored_number}"


def find_mirror_permutations(channels: Sequence[str], classes: Sequence[str]) -> tuple[Rows, Rows]:
    """Find the permutations of channels and classes under a left-right reflection of the head.

    Both are the identity unless the montage is symmetric and every lateral class has a contralateral class.

    Parameters
    ----------
    channels, classes : sequence of str

    Returns
    -------
    channel_permutation : ndarray of int, shape (n_channels,)
    class_permutation : ndarray of int, shape (n_classes,)
    """
    class_names = [name.lower() for name in classes]
    mirrored_classes = [re.sub("left|right", lambda match: OPPOSITE_SIDES[match[0]], name) for name in class_names]
    mirrored_channels = [mirror_channel_name(name) for name in channels]
    is_montage_symmetric = {"C3", "C4"} <= set(channels) and set(mirrored_channels) == set(channels)
    has_lateral_pairs = mirrored_classes != class_names and sorted(mirrored_classes) == sorted(set(class_names))
    if not (is_montage_symmetric and has_lateral_pairs):
        return np.arange(len(channels)), np.arange(len(classes))
    channel_permutation = np.array([channels.index(name) for name in mirrored_channels])
    class_permutation = np.array([class_names.index(name) for name in mirrored_classes])
    return channel_permutation, class_permutation
