"""Animated clips of the five motor actions, as a substitute for filmed ones."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from PIL import Image
from rich.progress import track

from eegboard._utils.errors import InputError
from eegboard._utils.files import open_atomic_file
from eegboard._utils.terminal import console
from eegboard.datasets.priors.features.frame_renderer import ACTIONS, FRAME_PIXELS, draw_frame, sample_scene

CLIP_SECONDS = 4
FRAME_RATE = 12  # Hz


def render_clips(output_directory: Path, takes: int, seed: int) -> None:
    """Write `output_directory`/ACTION/rendered-SEED-TAKE.mp4, skipping clips that exist.

    Parameters
    ----------
    output_directory : Path
        It must contain only rendered clips.
    takes : int
        Number of clips of each action. Each take has a different performer and scene.
    seed : int
        Seed of the performers and scenes.
    """
    unrelated_paths = [path for path in output_directory.glob("*/*") if not path.name.startswith(("rendered-", "."))]
    if unrelated_paths:
        raise InputError(f"{min(unrelated_paths)} is not a rendered clip. Choose a directory without other files.")
    frame_times = [frame_index / FRAME_RATE for frame_index in range(CLIP_SECONDS * FRAME_RATE)]
    for take_index in track(range(takes), "Rendering", console=console):
        scene = sample_scene(np.random.default_rng([seed, take_index]))
        for action in ACTIONS:
            path = output_directory / action / f"rendered-{seed}-{take_index:03}.mp4"
            if not path.exists():
                _write_video(path, (draw_frame(scene, action, frame_time) for frame_time in frame_times))


def _write_video(path: Path, frames: Iterable[Image.Image]) -> None:
    with open_atomic_file(path) as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("mpeg4", rate=FRAME_RATE, options={"qmin": "2", "qmax": "2", "threads": "1"})
        stream.cctx.width = stream.cctx.height = FRAME_PIXELS
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
