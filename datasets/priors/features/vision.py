"""Features and captions of images, and features of videos."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from numpy.typing import NDArray

from eegboard._utils.errors import InputError
from eegboard.datasets.priors.features.extractor import Extractor
from eegboard.datasets.priors.features.items import Item
from eegboard.datasets.priors.features.media import read_clips, read_image

DEFAULT_FRAME_COUNT = 16
MAX_CAPTION_TOKENS = 40
BLIP_PROMPT = "a picture of"  # BLIP was fine-tuned with this prompt, and starts captions with junk words without it

# The authors trained these checkpoints with 6 attention heads, and transformers' converter declares 16. The weights
# have the same shapes either way, so the wrong count loads without an error.
SMALL_VIDEOMAE_NAME = re.compile(r"(MCG-NJU/)?videomae-small-finetuned-(kinetics|ssv2)", re.IGNORECASE)
SMALL_VIDEOMAE_HEAD_COUNT = 6


class ImageExtractor(Extractor[Path]):
    """An image encoder's pooled output, or the mean of its tokens if it has no trained pooler."""

    def load_model(self, device: str) -> None:
        self.model = self.checkpoint.load_model(transformers.AutoModel, device)
        if _get_frame_count(self.model.config) is not None:
            raise InputError(f"{self.checkpoint.name} encodes videos, and images need an image encoder.")
        self.processor = self.checkpoint.load_component(transformers.AutoImageProcessor)

    def prepare_inputs(self, item: Item[Path]) -> Iterable[torch.Tensor]:
        yield self.processor(read_image(item.source), return_tensors="pt")["pixel_values"][0]

    def process_batch(self, inputs: list[torch.Tensor]) -> Iterable[Any]:
        return _encode_pixels(self.model, torch.stack(inputs)).numpy(force=True)


@dataclass
class VideoExtractor(Extractor[Path]):
    """A row for each clip of `clip_seconds`. With an image encoder, it is the mean of the frames' features."""

    clip_seconds: float = 4.0

    def get_cache_options(self) -> Mapping[str, object]:
        return {"clip_seconds": self.clip_seconds, "config": self._get_config_overrides()}

    def load_model(self, device: str) -> None:
        config = self.checkpoint.load_component(transformers.AutoConfig, **self._get_config_overrides())
        if config.architectures == ["VideoMAEForVideoClassification"] and config.use_mean_pooling:
            # The final layer norm of a fine-tuned VideoMAE belongs to the classifier, which AutoModel would drop.
            classifier = self.checkpoint.load_model(transformers.VideoMAEForVideoClassification, device, config=config)
            self.model = classifier.videomae
            self.final_norm = classifier.fc_norm
        else:
            self.model = self.checkpoint.load_model(transformers.AutoModel, device, config=config)
            self.final_norm = torch.nn.Identity()
        self.frame_count = _get_frame_count(config)
        if self.model.main_input_name == "pixel_values_videos":
            self.input_name = "pixel_values_videos"
            self.processor = self.checkpoint.load_component(transformers.AutoVideoProcessor)
        else:
            self.input_name = "pixel_values"
            self.processor = self.checkpoint.load_component(transformers.AutoImageProcessor)

    def prepare_inputs(self, item: Item[Path]) -> Iterable[torch.Tensor]:
        for frames in read_clips(item.source, self.clip_seconds, self.frame_count or DEFAULT_FRAME_COUNT):
            pixels = self.processor(frames, return_tensors="pt")[self.input_name]
            yield pixels.squeeze(0)  # (frame, colour, height, width)

    def process_batch(self, inputs: list[torch.Tensor]) -> Iterable[Any]:
        if self.frame_count is None:
            features = torch.stack([_encode_pixels(self.model, frames).mean(dim=0) for frames in inputs])
        else:
            features = self.final_norm(_encode_pixels(self.model, torch.stack(inputs)))
        return features.numpy(force=True)

    def build_prior_rows(self, item: Item[Path], results: NDArray[Any]) -> Mapping[str, NDArray[Any]]:
        return {f"{item.stimulus}@{clip_index * self.clip_seconds:g}s": row for clip_index, row in enumerate(results)}

    def _get_config_overrides(self) -> dict[str, int]:
        if SMALL_VIDEOMAE_NAME.fullmatch(self.checkpoint.name):
            return {"num_attention_heads": SMALL_VIDEOMAE_HEAD_COUNT}
        return {}


class CaptionExtractor(ImageExtractor):
    """A sentence for each image, by greedy decoding. BLIP continues `BLIP_PROMPT`, which the caption omits."""

    def load_model(self, device: str) -> None:
        self.model = self.checkpoint.load_model(transformers.AutoModelForImageTextToText, device)
        self.processor = self.checkpoint.load_component(transformers.AutoImageProcessor)
        self.tokenizer = self.checkpoint.load_component(transformers.AutoTokenizer)

    def process_batch(self, inputs: list[torch.Tensor]) -> Iterable[str]:
        model_inputs = {"pixel_values": torch.stack(inputs).to(self.model.device)}
        prompt_length = 0
        if self.model.config.model_type == "blip":
            prompt_ids = self.tokenizer([BLIP_PROMPT] * len(inputs), return_tensors="pt")["input_ids"]
            model_inputs["input_ids"] = prompt_ids.to(self.model.device)
            prompt_length = prompt_ids.shape[1] - 1  # `generate` drops the final separator token
        token_ids = self.model.generate(**model_inputs, max_new_tokens=MAX_CAPTION_TOKENS, do_sample=False)
        captions = self.tokenizer.batch_decode(token_ids[:, prompt_length:], skip_special_tokens=True)
        return [caption.strip() for caption in captions]


def _get_frame_count(config: Any) -> int | None:
    """Return the number of frames that a video encoder takes, or None for an image encoder."""
    return getattr(config, "num_frames", None) or getattr(config, "frames_per_clip", None)


def _encode_pixels(model: Any, pixels: torch.Tensor) -> torch.Tensor:
    """Return (input, feature): the pooled output if there is one, else the mean over tokens or positions."""
    encode = getattr(model, "get_image_features", model)
    output = encode(pixels.to(model.device))
    pooled_output = output.get("pooler_output")
    if pooled_output is not None:
        return pooled_output.flatten(1)
    hidden_states = output.last_hidden_state
    return hidden_states.mean(dim=1 if hidden_states.ndim == 3 else (2, 3))
