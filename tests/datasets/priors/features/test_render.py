import numpy as np
import pytest

from eegboard import InputError
from eegboard.datasets.priors.features.frame_renderer import draw_frame, sample_scene
from eegboard.datasets.priors.features.render import render_clips


@pytest.mark.parametrize(
    ("action", "expected_motion"),
    [("left_hand", [False, True]), ("right_hand", [True, False]), ("both_hands", [True, True]), ("feet", [True, True])],
)
def test_left_limb_moves_in_right_half_of_frame(action, expected_motion):
    scene = sample_scene(np.random.default_rng(0))
    frames = np.stack([draw_frame(scene, action, time_seconds) for time_seconds in (0, 0.25, 0.5)])
    pixel_ranges = np.ptp(frames, axis=0)
    assert [half.any() for half in np.split(pixel_ranges, 2, axis=1)] == expected_motion


def test_directory_with_other_videos_is_rejected(tmp_path):
    (tmp_path / "feet").mkdir()
    (tmp_path / "feet/filmed.mp4").touch()
    with pytest.raises(InputError, match=r"filmed\.mp4"):
        render_clips(tmp_path, 1, 0)
