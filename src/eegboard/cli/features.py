"""`eegboard features`: commands that compute prior files from videos, images, texts and sounds."""

import logging
import math
import os
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from eegboard._utils.errors import InputError
from eegboard.cli.options import Device

if TYPE_CHECKING:
    from eegboard.datasets.priors import Prior
    from eegboard.datasets.priors.features.checkpoint import Checkpoint
    from eegboard.datasets.priors.features.extractor import Extractor
    from eegboard.datasets.priors.features.items import Item

DEFAULT_VIDEO_ENCODER = "MCG-NJU/videomae-small-finetuned-kinetics"
MODULES_BY_EXTRA = {
    "features": ("av", "PIL", "torchvision", "transformers"),
    "speech": ("av", "huggingface_hub", "piper"),
}

app = typer.Typer(help="Make prior files from videos, images, text and audio.", no_args_is_help=True)
logger = logging.getLogger(__name__)


def _check_prior_suffix(path: Path) -> Path:
    if path.suffix.lower() not in (".npz", ".mat"):
        raise InputError(f"{path} must end in .npz, or in .mat for BraVL's format.")
    return path


ClassDirectory = Annotated[Path, Argument(help="A directory with a subdirectory of files for each class.")]
TextTable = Annotated[Path, Argument(help="A table with the columns label and text, and optionally stimulus.")]
NamesFlag = Annotated[bool, Option("--names", help="The file lists a class name on each line, which is its text.")]
ModelName = Annotated[str, Option(help="A hub name, NAME@REVISION or a local directory.")]
PriorPath = Annotated[
    Path, Option("--out", help="The prior file: .npz or .mat.", dir_okay=False, callback=_check_prior_suffix)
]
Note = Annotated[str, Option(help="A caveat to show beside every score that uses this prior.")]
BatchSize = Annotated[int, Option(min=1, help="Number of model inputs in a batch.")]


@app.command("video")
def encode_videos(
    directory: ClassDirectory,
    output_path: PriorPath = Path("video.npz"),
    encoder: ModelName = DEFAULT_VIDEO_ENCODER,
    seconds: Annotated[float, Option(min=0.1, help="The duration of a clip.")] = 4.0,
    note: Note = "",
    batch_size: BatchSize = 4,
    device: Device = "auto",
) -> None:
    """Encode each clip of each video.

    The default encoder's licence is non-commercial (CC BY-NC 4.0). An image encoder can replace it.
    """
    if not math.isfinite(seconds):
        raise InputError(f"--seconds must be finite, got {seconds}.")
    if encoder == DEFAULT_VIDEO_ENCODER:
        logger.warning("%s is licensed for non-commercial use only. --encoder replaces it.", encoder)
    items = _find_media_files(directory, "video")
    checkpoint = _resolve_checkpoint(encoder, device)
    from eegboard.datasets.priors.features.vision import VideoExtractor

    _extract_and_save(VideoExtractor(checkpoint, seconds), items, batch_size, device, note, output_path)


@app.command("image")
def encode_images(
    directory: ClassDirectory,
    output_path: PriorPath = Path("image.npz"),
    encoder: ModelName = "facebook/dinov2-small",
    note: Note = "",
    batch_size: BatchSize = 32,
    device: Device = "auto",
) -> None:
    """Encode each image."""
    items = _find_media_files(directory, "image")
    checkpoint = _resolve_checkpoint(encoder, device)
    from eegboard.datasets.priors.features.vision import ImageExtractor

    _extract_and_save(ImageExtractor(checkpoint), items, batch_size, device, note, output_path)


@app.command("text")
def encode_texts(
    table: TextTable,
    output_path: PriorPath = Path("text.npz"),
    encoder: ModelName = "EleutherAI/gpt-neo-125m",
    is_name_list: NamesFlag = False,
    note: Note = "",
    batch_size: BatchSize = 32,
    device: Device = "auto",
) -> None:
    """Encode each class description or caption."""
    _check_extra_installed("features")
    items = _read_texts(table, is_name_list)
    checkpoint = _resolve_checkpoint(encoder, device)
    from eegboard.datasets.priors.features.text import TextExtractor

    _extract_and_save(TextExtractor(checkpoint), items, batch_size, device, note, output_path)


@app.command("audio")
def encode_sounds(
    directory: ClassDirectory,
    output_path: PriorPath = Path("audio.npz"),
    encoder: ModelName = "laion/clap-htsat-unfused",
    note: Note = "",
    batch_size: BatchSize = 32,
    device: Device = "auto",
) -> None:
    """Encode each sound, in mono and at the encoder's sampling rate."""
    items = _find_media_files(directory, "audio")
    checkpoint = _resolve_checkpoint(encoder, device)
    from eegboard.datasets.priors.features.audio import AudioExtractor

    _extract_and_save(AudioExtractor(checkpoint), items, batch_size, device, note, output_path)


@app.command("captions")
def caption_images(
    directory: ClassDirectory,
    output_path: Annotated[Path, Option("--out", help="The table to write.", dir_okay=False)] = Path("captions.csv"),
    model: ModelName = "Salesforce/blip-image-captioning-large",
    batch_size: BatchSize = 8,
    device: Device = "auto",
) -> None:
    """Caption each image, as a table for `text` and `speech`."""
    items = _find_media_files(directory, "image")
    checkpoint = _resolve_checkpoint(model, device)
    from eegboard.datasets.priors.features.extractor import run_extractor
    from eegboard.datasets.priors.features.items import Item, write_text_table
    from eegboard.datasets.priors.features.vision import CaptionExtractor
    from eegboard.methods.training.accelerated import use_onednn_matmul

    with use_onednn_matmul():
        item_results = run_extractor(CaptionExtractor(checkpoint), items, batch_size, device)
    captions = [
        Item(item.label, item.stimulus, str(results[0]), item.location)
        for item, results in zip(items, item_results, strict=True)
    ]
    write_text_table(captions, output_path)
    empty_locations = [caption.location for caption in captions if not caption.source]
    if empty_locations:
        raise InputError(
            f"{len(empty_locations)} captions are empty, such as that of {empty_locations[0]}. "
            f"Add them to {output_path}."
        )
    print(f"{output_path}: {len(captions)} captions, from {checkpoint.name} at {checkpoint.revision}.")


@app.command("speech")
def synthesize_speech(
    table: TextTable,
    output_directory: Annotated[Path, Option("--out", help="The directory to write.", file_okay=False)] = Path(
        "speech"
    ),
    voice: Annotated[str, Option(help="A Piper voice's name, or its .onnx file.")] = "en_US-ljspeech-medium",
    is_name_list: NamesFlag = False,
) -> None:
    """Speak each text, as a directory for `audio`. This needs the `speech` extra, which is GPL software."""
    _check_extra_installed("speech")
    from eegboard.datasets.priors.features.speech import write_speech_files

    items = _read_texts(table, is_name_list)
    write_speech_files(items, voice, output_directory)
    print(f"{output_directory}: {len(items)} recordings, spoken by {voice}.")


@app.command("render")
def render_videos(
    directory: Annotated[Path, Argument(help="The directory to write.", file_okay=False)],
    takes: Annotated[int, Option(min=1, help="Clips of each action, each with another performer and scene.")] = 20,
    seed: Annotated[int, Option(min=0, help="Seed of the performers and scenes.")] = 0,
) -> None:
    """Draw animated clips of the five motor actions, as a directory for `video`."""
    _check_extra_installed("features")
    from eegboard.datasets.priors.features.render import render_clips

    render_clips(directory, takes, seed)
    print(f"{directory}: {takes} clips of each action.")


@app.command("convert")
def convert_prior(
    input_path: Annotated[Path, Argument(help="A prior file: .npz or .mat.")],
    output_path: Annotated[
        Path, Argument(help="The file to write: .npz or .mat.", dir_okay=False, callback=_check_prior_suffix)
    ],
    classes: Annotated[Path | None, Option(help="A file with the names of the classes 1, 2, ..., one a line.")] = None,
    repeat: Annotated[int, Option(min=1, help="Repeat all rows. BraVL's test files have them 80 times.")] = 1,
    note: Note = "",
) -> None:
    """Convert a prior from or to BraVL's .mat format."""
    from eegboard.datasets.priors import read_prior
    from eegboard.datasets.priors.features.convert import apply_class_names, repeat_rows

    prior = read_prior(input_path)
    if output_path.exists() and output_path.samefile(input_path):
        raise InputError(f"{output_path} is the input file. Choose another path for the output.")
    class_names = None
    if classes is not None:
        class_names = [item.label for item in _read_texts(classes, is_name_list=True)]
        prior = apply_class_names(prior, class_names)
    prior = replace(repeat_rows(prior, repeat), note=note or prior.note)
    _save_prior(prior, output_path, class_names)


def _check_extra_installed(extra: str) -> None:
    for module_name in MODULES_BY_EXTRA[extra]:
        if find_spec(module_name) is None:
            raise InputError(
                f"This command needs {module_name}. In eegboard's directory, run: pip install '.[{extra}]'"
            )


def _find_media_files(directory: Path, media_type: str) -> "list[Item[Path]]":
    _check_extra_installed("features")
    from eegboard.datasets.priors.features import media
    from eegboard.datasets.priors.features.items import find_class_files

    suffixes = {"video": media.VIDEO_SUFFIXES, "image": media.IMAGE_SUFFIXES, "audio": media.AUDIO_SUFFIXES}
    return find_class_files(directory, media_type, suffixes[media_type])


def _read_texts(path: Path, is_name_list: bool) -> "list[Item[str]]":
    from eegboard.datasets.priors.features.items import read_class_names, read_text_table

    return read_class_names(path) if is_name_list else read_text_table(path)


def _resolve_checkpoint(source: str, device: str) -> "Checkpoint":
    """Validate `source` and `device` before transformers is imported, which takes seconds."""
    from eegboard.benchmark.execution.device import resolve_device
    from eegboard.datasets.priors.features.checkpoint import find_checkpoint

    resolve_device(device)
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # otherwise it lists the weights of every unused head
    return find_checkpoint(source)


def _extract_and_save(
    extractor: "Extractor[Any]", items: "list[Item[Any]]", batch_size: int, device: str, note: str, output_path: Path
) -> None:
    from eegboard.datasets.priors.features.extractor import extract_prior
    from eegboard.methods.training.accelerated import use_onednn_matmul

    with use_onednn_matmul():
        prior = extract_prior(extractor, items, batch_size, device, note)
    _save_prior(prior, output_path)


def _save_prior(prior: "Prior", output_path: Path, class_order: list[str] | None = None) -> None:
    from eegboard.datasets.priors import write_prior

    write_prior(prior, output_path, class_order)
    row_count, feature_count = prior.features.shape
    summary = f"{output_path}: {row_count} rows of {feature_count} features in {len(set(prior.label))} classes"
    if prior.encoder:
        summary += f", from {prior.encoder} at {prior.revision}"
    print(f"{summary}.")
