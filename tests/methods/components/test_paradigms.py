import pytest

from eegboard import NotApplicable
from eegboard.methods.components.paradigms import parse_stimulus_frequencies


def test_frequencies_are_parsed_and_rest_is_omitted():
    frequencies = parse_stimulus_frequencies(["13", "9.25Hz", "17 hz", "rest"], 128)
    assert frequencies == {"13": 13, "9.25Hz": 9.25, "17 hz": 17}


@pytest.mark.parametrize(
    ("classes", "message"),
    [(["left", "right"], "got left, right"), (["1", "2"], "class '1'"), (["13", "64"], "Nyquist limit of 64 Hz")],
)
def test_classes_that_are_not_frequencies_are_rejected(classes, message):
    with pytest.raises(NotApplicable, match=message):
        parse_stimulus_frequencies(classes, 128)
