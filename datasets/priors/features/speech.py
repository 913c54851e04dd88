"""Speech synthesis with a Piper voice. Piper is under the GPL, so it has a separate extra: `speech`."""

import io
import os
import re
import wave
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from eegboard._utils.errors import InputError
from eegboard._utils.files import open_atomic_file
from eegboard._utils.hashing import compute_file_hash, compute_hash
from eegboard.datasets.priors.features.checkpoint import Checkpoint, translate_load_errors
from eegboard.datasets.priors.features.extractor import Extractor, run_extractor
from eegboard.datasets.priors.features.items import Item
from eegboard.datasets.priors.features.media import AUDIO_SUFFIXES

VOICE_REPOSITORY = "rhasspy/piper-voices"
VOICE_NAME = re.compile(r"(?P<locale>(?P<language>[a-z]+)_[A-Z]+)-(?P<speaker>\w+)-(?P<quality>\w+)")
PORTABLE_FILE_NAME = re.compile(r'[^./\\:*?"<>|\x00-\x1f][^/\\:*?"<>|\x00-\x1f]{0,120}')
MAX_TEXT_LENGTH = 2000  # characters


@dataclass
class SpeechSynthesizer(Extractor[str]):
    """The bytes of a WAV file for each text. The voice's noise is disabled, so the output is deterministic."""

    model_path: Path
    library_name = "piper-tts"

    def load_model(self, device: str) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        from piper import PiperVoice, SynthesisConfig

        with translate_load_errors(self.checkpoint.name):
            self.voice = PiperVoice.load(self.model_path)
        self.config = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)

    def prepare_inputs(self, item: Item[str]) -> Iterable[str]:
        if not any(self.voice.phonemize(item.source)):
            raise InputError(f"{item.location}: {self.checkpoint.name} finds no phonemes in {item.source!r}.")
        yield item.source

    def process_batch(self, inputs: list[str]) -> Iterable[Any]:
        for text in inputs:
            buffer = io.BytesIO()
            with wave.open(buffer, "wb") as file:
                self.voice.synthesize_wav(text, file, self.config)
            yield np.frombuffer(buffer.getvalue(), dtype=np.uint8)


def write_speech_files(items: Sequence[Item[str]], voice: str, output_directory: Path) -> None:
    """Write the speech of each text to `output_directory`/LABEL/STIMULUS.wav.

    Parameters
    ----------
    items : sequence of Item
        Texts of at most 2000 characters.
    voice : str
        The name of a Piper voice, such as en_US-ljspeech-medium, or an .onnx file with its .onnx.json beside it.
    output_directory : Path
        It must not contain other sounds.
    """
    for item in items:
        path_parts = [item.label, *item.stimulus.split("/")]
        if not all(PORTABLE_FILE_NAME.fullmatch(part) for part in path_parts):
            raise InputError(
                f"{item.location}: label {item.label!r} and stimulus {item.stimulus!r} must be valid file names."
            )
        if len(item.source) > MAX_TEXT_LENGTH:
            raise InputError(
                f"{item.location}: the text has {len(item.source)} characters, and the limit is {MAX_TEXT_LENGTH}."
            )
    output_paths = [output_directory / item.label / f"{item.stimulus}.wav" for item in items]
    existing_paths = {path for path in output_directory.glob("*/**/*") if path.suffix.lower() in AUDIO_SUFFIXES}
    unrelated_paths = existing_paths - set(output_paths)
    if unrelated_paths:
        raise InputError(
            f"{min(unrelated_paths)} belongs to none of these texts, and would become a row of their audio features. "
            "Remove it, or choose another --out."
        )
    wav_contents = run_extractor(_create_synthesizer(voice), items, batch_size=1)
    for path, wav_content in zip(output_paths, wav_contents, strict=True):
        with open_atomic_file(path) as file:
            file.write(wav_content.tobytes())


def _create_synthesizer(voice: str) -> SpeechSynthesizer:
    with translate_load_errors(voice):
        model_path = Path(voice).expanduser() if voice.endswith(".onnx") else _download_voice(voice)
        config_path = model_path.with_suffix(".onnx.json")
        revision = compute_hash(compute_file_hash(model_path), compute_file_hash(config_path))
    return SpeechSynthesizer(Checkpoint(model_path.stem, revision), model_path)


def _download_voice(voice: str) -> Path:
    from huggingface_hub import hf_hub_download

    match = VOICE_NAME.fullmatch(voice)
    if match is None:
        raise ValueError("--voice must be an .onnx file or a name such as en_US-ljspeech-medium.")
    file_name = f"{match['language']}/{match['locale']}/{match['speaker']}/{match['quality']}/{voice}.onnx"
    hf_hub_download(VOICE_REPOSITORY, f"{file_name}.json")
    return Path(hf_hub_download(VOICE_REPOSITORY, file_name))
