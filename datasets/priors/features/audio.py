"""Features of sounds."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from eegboard._utils.errors import InputError
from eegboard.datasets.priors.features.extractor import Extractor
from eegboard.datasets.priors.features.items import Item
from eegboard.datasets.priors.features.media import read_sound

MAX_WINDOW_SECONDS = 10  # CLAP crops a longer input at random


class AudioExtractor(Extractor[Path]):
    """CLAP's projected embedding, or a speech encoder's mean over time. A long sound is averaged over equal windows."""

    def load_model(self, device: str) -> None:
        self.model = self.checkpoint.load_model(transformers.AutoModel, device)
        self.processor = self.checkpoint.load_component(transformers.AutoFeatureExtractor)
        if not hasattr(self.processor, "sampling_rate"):
            raise InputError(f"{self.checkpoint.name} does not encode audio.")
        self.sampling_rate: int = self.processor.sampling_rate

    def prepare_inputs(self, item: Item[Path]) -> Iterable[NDArray[np.float32]]:
        waveform = read_sound(item.source, self.sampling_rate)
        window_count = math.ceil(len(waveform) / (MAX_WINDOW_SECONDS * self.sampling_rate))
        return np.array_split(waveform, window_count)

    def process_batch(self, inputs: list[NDArray[np.float32]]) -> Iterable[Any]:
        if self.model.config.model_type == "clap":
            return self._encode_with_clap(inputs).numpy(force=True)
        # Padding changes the output of a speech encoder, so waveforms are not batched.
        return [self._encode_speech(waveform).numpy(force=True) for waveform in inputs]

    def _encode_with_clap(self, waveforms: list[NDArray[np.float32]]) -> torch.Tensor:
        truncation = "fusion" if self.model.config.audio_config.enable_fusion else "rand_trunc"
        model_inputs = self._run_processor(waveforms, truncation=truncation)
        model_inputs["is_longer"][:] = False  # in fusion mode, the processor flags a random sound of each batch
        return self.model.get_audio_features(**model_inputs).pooler_output

    def _encode_speech(self, waveform: NDArray[np.float32]) -> torch.Tensor:
        encoder = self.model.get_encoder() if self.model.config.is_encoder_decoder else self.model
        hidden_states = encoder(**self._run_processor([waveform])).last_hidden_state[0]
        padded_length = getattr(self.processor, "n_samples", len(waveform))  # Whisper pads to 30 s
        unpadded_state_count = math.ceil(len(hidden_states) * len(waveform) / padded_length)
        return hidden_states[:unpadded_state_count].mean(dim=0)

    def _run_processor(self, waveforms: list[NDArray[np.float32]], **options: str) -> Any:
        model_inputs = self.processor(waveforms, sampling_rate=self.sampling_rate, return_tensors="pt", **options)
        return model_inputs.to(self.model.device, torch.float32)
