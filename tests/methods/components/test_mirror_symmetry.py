import pytest

from eegboard.methods.components.mirror_symmetry import find_mirror_permutations


@pytest.mark.parametrize(
    ("channels", "classes", "expected"),
    [
        ("C3 Cz C4 Fp1 Fp2 T9 T10", "feet left_hand right_hand", [[2, 1, 0, 4, 3, 6, 5], [0, 2, 1]]),
        ("C3 C4 Fp1", "left right", [[0, 1, 2], [0, 1]]),
        ("C3 C4", "feet right_hand", [[0, 1], [0, 1]]),
        ("E1 E2", "left right", [[0, 1], [0, 1]]),
    ],
)
def test_permutations_are_identity_unless_channels_and_classes_are_symmetric(channels, classes, expected):
    permutations = find_mirror_permutations(channels.split(), classes.split())
    assert [permutation.tolist() for permutation in permutations] == expected
