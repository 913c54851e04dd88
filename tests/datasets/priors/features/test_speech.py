import pytest

from eegboard import InputError
from eegboard.datasets.priors.features.items import Item
from eegboard.datasets.priors.features.speech import write_speech_files


@pytest.mark.parametrize(("label", "stimulus"), [("..", "a"), ("wok", "../../a")])
def test_name_outside_output_directory_is_rejected(tmp_path, label, stimulus):
    with pytest.raises(InputError, match="must be valid file names"):
        write_speech_files([Item(label, stimulus, "words", "line 2")], "unused.onnx", tmp_path)


def test_directory_with_other_sounds_is_rejected(tmp_path):
    (tmp_path / "wok").mkdir()
    (tmp_path / "wok/stale.wav").touch()
    with pytest.raises(InputError, match=r"stale\.wav"):
        write_speech_files([Item("wok", "a", "words", "line 2")], "unused.onnx", tmp_path)
