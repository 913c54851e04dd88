import av
import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.io import wavfile

from eegboard import InputError
from eegboard.datasets.priors.features import media
from eegboard.datasets.priors.features.media import read_clips, read_image, read_sound


def write_indexed_video(path, frame_count, codec="ffv1", frame_rate=16, rotation=0):
    """Write a video in which a frame's grey level is its index. If it is rotated, its right half is white."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=frame_rate)
        stream.cctx.width, stream.cctx.height = 32, 16
        stream.cctx.pix_fmt = "gray" if codec == "ffv1" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for frame_index in range(frame_count):
            pixels = np.full((16, 32), frame_index, np.uint8)
            if rotation:
                pixels[:, 16:] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="gray")))
        container.mux(stream.encode())
    return path


def read_grey_levels(path):
    return [[frame.getpixel((0, 0))[0] for frame in frames] for frames in read_clips(path, 4, 16)]


def write_wav(path, samples, sampling_rate):
    wavfile.write(path, sampling_rate, (samples * 32767).astype(np.int16))
    return path


def make_tone(sampling_rate):
    return np.sin(2 * np.pi * 440 * np.arange(sampling_rate) / sampling_rate)


def test_video_is_cut_into_whole_clips_of_evenly_spaced_frames(tmp_path):
    path = write_indexed_video(tmp_path / "video.mkv", frame_count=110, frame_rate=12)
    assert read_grey_levels(path) == [list(range(1, 48, 3)), list(range(49, 96, 3))]


@pytest.mark.parametrize(
    ("suffix", "codec"), [("mp4", "libx264"), ("avi", "mpeg4"), ("webm", "libvpx"), ("mts", "libx264")]
)
def test_video_of_exactly_two_clips_yields_both(tmp_path, suffix, codec):
    path = write_indexed_video(tmp_path / f"video.{suffix}", frame_count=240, codec=codec, frame_rate=30)
    np.testing.assert_allclose(np.ravel(read_grey_levels(path)), (np.arange(32) + 0.5) * 7.5, atol=5)


def test_short_video_is_single_clip(tmp_path, caplog):
    assert read_grey_levels(write_indexed_video(tmp_path / "short.mkv", frame_count=48)) == [list(range(1, 48, 3))]
    assert "short.mkv lasts only 3.00 s" in caplog.text


def test_video_under_third_of_clip_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"blink\.mkv is too short: it lasts 0\.50 s"):
        read_grey_levels(write_indexed_video(tmp_path / "blink.mkv", frame_count=8))


def test_rotation_metadata_is_applied(tmp_path):
    (frames,) = read_clips(write_indexed_video(tmp_path / "phone.mp4", 64, "mpeg4", rotation=90), 4, 16)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 8  # rotate anticlockwise for display
    pixels = np.tile(np.repeat(np.uint8([0, 255]), 16), (16, 1))
    Image.fromarray(pixels).save(tmp_path / "phone.jpg", exif=exif)
    for image in (frames[0], read_image(tmp_path / "phone.jpg")):
        assert image.size == (16, 32)
        assert image.getpixel((8, 0))[0] > 200
        assert image.getpixel((8, 31))[0] < 50


def test_transparent_and_16_bit_images_are_converted_to_rgb(tmp_path):
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(tmp_path / "transparent.png")
    Image.fromarray(np.full((4, 4), 100 * 257, np.uint16)).save(tmp_path / "16_bit.png")
    assert read_image(tmp_path / "transparent.png").getpixel((0, 0)) == (255, 255, 255)
    assert read_image(tmp_path / "16_bit.png").getpixel((0, 0)) == (100, 100, 100)


def test_stereo_sound_is_averaged_and_resampled(tmp_path):
    path = write_wav(tmp_path / "stereo.wav", np.outer(make_tone(22050), [0.6, 0.2]), 22050)
    np.testing.assert_allclose(read_sound(path, 48000)[100:-100], 0.4 * make_tone(48000)[100:-100], atol=2e-3)


@pytest.mark.parametrize(
    ("file_name", "read_file", "media_type"),
    [
        ("text.mp4", read_grey_levels, "video"),
        ("text.png", read_image, "image"),
        ("text.wav", lambda path: read_sound(path, 8000), "audio"),
    ],
)
def test_undecodable_file_is_rejected(tmp_path, file_name, read_file, media_type):
    (tmp_path / file_name).write_text(file_name)
    with pytest.raises(InputError, match=f"{file_name} is not a readable {media_type}"):
        read_file(tmp_path / file_name)


def test_sound_is_rejected_as_video(tmp_path):
    with pytest.raises(InputError, match=r"sound\.wav has no video stream"):
        read_grey_levels(write_wav(tmp_path / "sound.wav", np.ones(800), 8000))


@pytest.mark.parametrize(
    ("samples", "expected_message"),
    [(np.ones(80), "is too short"), (np.zeros(8000), "is silent"), (np.ones(24000), "lasts longer")],
)
def test_short_silent_or_long_sound_is_rejected(tmp_path, monkeypatch, samples, expected_message):
    monkeypatch.setattr(media, "MAX_SOUND_SECONDS", 2)
    with pytest.raises(InputError, match=rf"sound\.wav {expected_message}"):
        read_sound(write_wav(tmp_path / "sound.wav", samples, 8000), 8000)


def test_sound_with_latin1_title_is_read(tmp_path):
    path = tmp_path / "tagged.wav"
    with av.open(str(path), "w") as container:
        container.metadata["title"] = "cafe noir"
        stream = container.add_stream("pcm_s16le", rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.full((1, 4000), 2**14, np.int16), format="s16", layout="mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame))
    prefix, suffix = path.read_bytes().split(b"cafe noir")
    path.write_bytes(prefix + "café noir".encode("latin-1") + suffix)
    np.testing.assert_array_equal(read_sound(path, 8000), np.full(4000, 0.5))
