"""Each command of `eegboard features` with real weights from the hub, on a few items and on ten times as many."""

import numpy as np
import pytest
from PIL import Image
from scipy.io import wavfile

from eegboard.datasets.priors.features.render import render_clips

ENCODERS = {"video": "facebook/dinov2-small", "audio": "facebook/wav2vec2-base-960h"}


def write_images(directory, scale):
    (directory / "things").mkdir(parents=True)
    for index in range(20 * scale):
        pixels = np.random.default_rng(index).integers(256, size=(50, 50, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((500, 500)).save(directory / f"things/{index}.jpg")
    return directory


def write_clips(directory, scale):
    render_clips(directory, takes=scale, seed=1)
    for action_directory in sorted(directory.iterdir())[2:]:
        action_directory.rename(directory.parent / action_directory.name)
    return directory


def write_sounds(directory, scale):
    (directory / "things").mkdir(parents=True)
    for index in range(10 * scale):
        wavfile.write(directory / f"things/{index}.wav", 16000, np.random.default_rng(index).uniform(-0.5, 0.5, 32000))
    return directory


def write_text_table(directory, scale):
    lines = [f"things,a photo of {index} red things on a wooden table" for index in range(10 * scale)]
    (table_path := directory.with_suffix(".csv")).write_text("\n".join(["label,text", *lines]))
    return table_path


INPUT_WRITERS = {
    "image": write_images,
    "video": write_clips,
    "audio": write_sounds,
    "text": write_text_table,
    "speech": write_text_table,
}


@pytest.mark.parametrize("scale", [1, 10])
@pytest.mark.parametrize("modality", INPUT_WRITERS)
def test_extractor_time(benchmark, cli, tmp_path, monkeypatch, modality, scale):
    monkeypatch.delenv("OMP_NUM_THREADS")
    encoder = ["--encoder", ENCODERS[modality]] if modality in ENCODERS else []
    arguments = ["features", modality, INPUT_WRITERS[modality](tmp_path / "input", scale), *encoder]
    process = benchmark.pedantic(cli, arguments, {"env": {"EEGBOARD_CACHE": str(tmp_path / "cache")}})
    assert process.returncode == 0, process.stderr
