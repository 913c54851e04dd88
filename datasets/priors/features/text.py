"""Features of texts."""

from collections.abc import Iterable
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from eegboard._utils.errors import InputError
from eegboard.datasets.priors.features.extractor import Extractor
from eegboard.datasets.priors.features.items import Item


class TextExtractor(Extractor[str]):
    """The mean of the last layer over a text's tokens, or the projected embedding of a model such as CLIP."""

    def load_model(self, device: str) -> None:
        model = self.checkpoint.load_model(transformers.AutoModel, device)
        if model.main_input_name != "input_ids":
            raise InputError(f"{self.checkpoint.name} does not encode text.")
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model
        self.tokenizer = self.checkpoint.load_component(transformers.AutoTokenizer)
        tokenizer_limit = self.tokenizer.model_max_length
        position_limit = getattr(model.config.get_text_config(), "max_position_embeddings", tokenizer_limit)
        self.max_token_count = min(position_limit, tokenizer_limit)

    def prepare_inputs(self, item: Item[str]) -> Iterable[torch.Tensor]:
        token_ids = self.tokenizer(item.source, verbose=False)["input_ids"]
        if not 0 < len(token_ids) <= self.max_token_count:
            raise InputError(
                f"{item.location}: the text has {len(token_ids)} tokens, and {self.checkpoint.name} accepts 1 to "
                f"{self.max_token_count}."
            )
        yield torch.tensor(token_ids, device=self.model.device)

    def process_batch(self, inputs: list[torch.Tensor]) -> Iterable[Any]:
        input_ids = pad_sequence(inputs, batch_first=True, padding_value=self.tokenizer.pad_token_id or 0)
        mask = pad_sequence([torch.ones_like(token_ids) for token_ids in inputs], batch_first=True)
        if hasattr(self.model, "get_text_features"):
            features = self.model.get_text_features(input_ids=input_ids, attention_mask=mask).pooler_output
        else:
            hidden_states = self.model(input_ids=input_ids, attention_mask=mask).last_hidden_state
            features = (hidden_states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        return features.numpy(force=True)
