"""Standard names, and the separation of electrodes from other channels."""

import pytest

from eegboard.datasets.preprocessing.channels import select_channels

BIOSEMI = " ".join(f"{bank}{number}" for bank in "ABCD" for number in range(1, 33))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Fc5. FP1-REF EEGC3 t3-le AFF1H", "FC5 Fp1 C3 T7 AFF1h"),
        ("C3-A2 C4-A1 O1-M2 A2-A1", "C3 C4 O1"),
        ("Fp1-F7 F7-T3 Fp1-F3 Arm", "Fp1-F7 F7-T7 Fp1-F3"),
        ("C3 Cz C4 Fp1-Fp2", "C3 Cz C4"),
        ("T3 T7 Cz", "T3 T7 Cz"),
        ("Ch1 Ch2 Ch3 Cz Pz Arm", "Ch1 Ch2 Ch3 Cz Pz"),
        ("C3 Cz C4 Ch4 X1 X2 X3 X4", "C3 Cz C4"),
        ("left right TTL", "left right"),
        (f"{BIOSEMI} EXG1 GSR1 Status", BIOSEMI),
    ],
)
def test_selection_keeps_electrodes_under_standard_names(names, expected):
    selection, _ = select_channels(names.split(), None, "recording")
    assert list(selection.values()) == expected.split()


def test_declared_type_decides_for_non_standard_name():
    selection, _ = select_channels(["C3", "C4", "LeftEar", "Arm"], ["", "eog", "eeg", ""], "recording")
    assert selection == {0: "C3", 2: "LeftEar"}
