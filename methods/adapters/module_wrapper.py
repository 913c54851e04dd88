"""Conversion between the trainer's input and output and those of a user's module."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
from einops import rearrange
from numpy.typing import NDArray
from torch import Tensor, nn

from eegboard.datasets.trials import Signals
from eegboard.methods.training.network import Network

STANDARD_LAYOUT = "channel-time"
LogitsKey = int | str | None  # an index into a tuple, a key of a dictionary, or None for a single tensor


def arrange_axes(X: Tensor, layout: str) -> Tensor:
    """Return the batch `X`, of shape (batch, channel, time), in an `InputLayout`."""
    axes = "(channel time)" if layout == "flat" else layout.replace("-", " ")
    return rearrange(X, f"batch channel time -> batch {axes}").contiguous()


def has_embed_method(module: Any) -> bool:
    """Return whether `module`, a class or an instance, has a method `embed`. A layer of that name does not count."""
    return inspect.isfunction(getattr(module if isinstance(module, type) else type(module), "embed", None))


class AdaptedModule(nn.Module):
    """Maps (batch, channel, time) to logits (batch, class) through a module that has another input or output.

    Parameters
    ----------
    module : torch.nn.Module
    layout : str
        The `InputLayout` of `module`.
    logits_key : int, str or None
        The element of the output that holds the logits, if the output is not a single tensor.
    sample_count : int, optional
        The number of leading samples that `module` gets. By default, all.
    **forward_keywords
        Passed to `module` with each batch.
    """

    def __init__(
        self,
        module: nn.Module,
        layout: str = STANDARD_LAYOUT,
        logits_key: LogitsKey = None,
        sample_count: int | None = None,
        **forward_keywords: Any,
    ) -> None:
        super().__init__()
        self.module = module
        self.layout = layout
        self.logits_key = logits_key
        self.sample_count = sample_count
        self.forward_keywords = forward_keywords

    def forward(self, X: Tensor) -> Tensor:
        """Return the logits (batch, class) of `X` (batch, channel, time)."""
        output = self.module(self._prepare_input(X), **self.forward_keywords)
        logits = output if isinstance(output, Tensor) else output[self.logits_key]
        return logits.flatten(1)[: len(X)]

    def embed(self, X: Tensor) -> Tensor:
        """Return the output of the module's `embed` for `X` (batch, channel, time)."""
        return self.module.embed(self._prepare_input(X))[: len(X)]  # type: ignore[operator]

    def _prepare_input(self, X: Tensor) -> Tensor:
        if len(X) == 1:  # a module that calls `squeeze()` would lose its batch axis
            X = X.expand(2, -1, -1)
        return arrange_axes(X[..., : self.sample_count], self.layout)


@dataclass
class EmbeddingNetwork(Network):
    """A trained network whose module has a method `embed`."""

    def embed(self, X: Signals) -> NDArray[np.float32]:
        """Return features (trial, feature) for the trials `X` (trial, channel, time) in µV."""
        return self.apply(self.module.embed, X).reshape(len(X), -1).cpu().numpy()  # type: ignore[arg-type]
