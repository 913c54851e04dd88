"""Decoding of videos, images and sounds."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count, pairwise
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from eegboard._utils.errors import InputError

VIDEO_SUFFIXES = (".avi", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".webm", ".wmv")
IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
AUDIO_SUFFIXES = (".aac", ".aif", ".aiff", ".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wav")
MIN_CLIP_FRACTION = 1 / 3
MIN_SOUND_SECONDS = 0.1
MAX_SOUND_SECONDS = 600

logger = logging.getLogger(__name__)


def read_clips(path: Path, clip_seconds: float, frame_count: int) -> Iterator[list[Image.Image]]:
    """Cut a video into consecutive clips, dropping the remainder after the last whole clip.

    Parameters
    ----------
    path : Path
        The video file.
    clip_seconds : float
        Duration of a clip. A shorter video is a single clip, if it lasts at least a third of this.
    frame_count : int
        Number of frames in a clip.

    Yields
    ------
    list of PIL.Image.Image
        The evenly spaced, upright frames of a clip.
    """
    start_time, duration = _read_time_range(path)
    min_duration = MIN_CLIP_FRACTION * clip_seconds
    if duration < min_duration:
        raise InputError(
            f"{path} is too short: it lasts {duration:.2f} s, and clips of {clip_seconds:g} s need at least "
            f"{min_duration:.2f} s. Remove it, or choose shorter clips with --seconds."
        )
    frame_interval = clip_seconds / frame_count
    clip_count = int((duration + frame_interval / 4) / clip_seconds)  # containers round their timestamps
    if clip_count == 0:
        logger.warning("%s lasts only %.2f s, and is used as a single clip.", path, duration)
        clip_count = 1
        frame_interval = duration / frame_count

    sample_times = (start_time + (frame_index + 0.5) * frame_interval for frame_index in count())
    sample_time = next(sample_times)
    clip_frames = []
    with _open_container(path, "video") as container:
        for frame, next_frame in pairwise(chain(container.decode(video=0), [None])):
            frame_end_time = start_time + duration if next_frame is None else next_frame.time
            if frame is None or frame_end_time is None:
                break
            while sample_time < frame_end_time:
                clip_frames.append(frame.to_image().rotate(frame.rotation, expand=True))
                sample_time = next(sample_times)
                if len(clip_frames) == frame_count:
                    yield clip_frames
                    clip_frames = []
                    clip_count -= 1
                    if clip_count == 0:
                        return
    raise InputError(f"{path} is not a readable video file: its frames cannot be decoded.")


def read_image(path: Path) -> Image.Image:
    """Return the upright RGB image at `path`, composited on a white background."""
    try:
        with Image.open(path) as stored_image:
            image = ImageOps.exif_transpose(stored_image)
            if image.mode.startswith("I;16"):  # Pillow's conversion would clip 16-bit values to white
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            background = Image.new("RGBA", image.size, "white")
            return Image.alpha_composite(background, image.convert("RGBA")).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable image file: {error}") from error


def read_sound(path: Path, sampling_rate: int) -> NDArray[np.float32]:
    """Return the mean over the channels of the sound at `path`, of shape (n_samples,) at `sampling_rate` Hz."""
    resampler = av.AudioResampler(format="fltp", rate=sampling_rate)
    chunks = []
    sample_count = 0
    with _open_container(path, "audio") as container:
        for frame in chain(container.decode(audio=0), [None]):  # None flushes the resampler
            for resampled_frame in resampler.resample(frame):
                chunks.append(resampled_frame.to_ndarray().mean(axis=0))
                sample_count += resampled_frame.samples
            if sample_count > MAX_SOUND_SECONDS * sampling_rate:
                raise InputError(f"{path} lasts longer than the limit of {MAX_SOUND_SECONDS} s.")
    if sample_count < MIN_SOUND_SECONDS * sampling_rate:
        raise InputError(
            f"{path} is too short: it lasts {sample_count / sampling_rate:.2f} s, and the minimum is "
            f"{MIN_SOUND_SECONDS} s."
        )
    waveform = np.concatenate(chunks, dtype=np.float32)
    if not waveform.any():
        raise InputError(f"{path} is silent.")
    return waveform


def _read_time_range(path: Path) -> tuple[float, float]:
    """Return the start time and duration of a video in seconds, from its packets, since headers often omit them."""
    start_times, end_times = [], []
    with _open_container(path, "video") as container:
        for packet in container.demux(container.streams.video[0]):
            timestamp = packet.dts if packet.pts is None else packet.pts
            if timestamp is None or packet.time_base is None or packet.is_discard:
                continue
            start_times.append(float(timestamp * packet.time_base))
            end_times.append(float((timestamp + (packet.duration or 0)) * packet.time_base))
    if not start_times:
        raise InputError(f"{path} is not a readable video file: no frame has a timestamp.")
    return min(start_times), max(end_times) - min(start_times)


@contextmanager
def _open_container(path: Path, stream_type: str) -> Iterator["av.container.InputContainer"]:
    try:
        with av.open(str(path.absolute()), "r") as container:
            if not getattr(container.streams, stream_type):
                raise InputError(f"{path} has no {stream_type} stream.")
            yield container
    except av.FFmpegError as error:
        raise InputError(f"{path} is not a readable {stream_type} file: {error.strerror}.") from error
