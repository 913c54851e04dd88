"""Replay a training or validation step as a CUDA graph, which removes the cost of launching its kernels."""

import logging
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from eegboard.methods.training.host_state import HostState, snapshot_host_state

logger = logging.getLogger(__name__)

SYNCHRONIZATION_WARNING = "called a synchronizing CUDA operation"


@dataclass(frozen=True)
class _CapturedStep:
    graph: torch.cuda.CUDAGraph
    indices: Tensor
    output: Any


class GraphedStep:
    """A function of trial indices that is captured as one CUDA graph for each batch size.

    A graph repeats GPU kernels, but no Python code. The function therefore stays in eager mode if it synchronizes with
    the host, changes Python-side state or fails during capture. Eager calls and replays give identical results.

    Parameters
    ----------
    function : callable
        Maps a tensor of trial indices (batch,) to tensors. The next call may overwrite those tensors.
    state_root : object
        The objects from which all Python-side state that affects `function` is reachable.
    enabled : bool
        If False, `function` is always called directly.

    Attributes
    ----------
    fallback_reason : str or None
        Why the function stays in eager mode, if it does.
    """

    def __init__(self, function: Callable[[Tensor], Any], state_root: object, enabled: bool = True) -> None:
        self.function = function
        self.state_root = state_root
        self.fallback_reason: str | None = None if enabled else "CUDA graphs are disabled"
        self._call_counts: Counter[int] = Counter()
        self._captured_steps: dict[int, _CapturedStep] = {}
        self._verified_state: HostState | None = None

    def __call__(self, indices: Tensor) -> Any:
        """Return `function(indices)`."""
        if self.fallback_reason:
            return self.function(indices)
        batch_size = len(indices)
        self._call_counts[batch_size] += 1
        if self._call_counts[batch_size] == 1:  # libraries create their handles and plans at the first call
            with _use_capture_stream():
                return self.function(indices)
        if self._verified_state is None:
            return self._call_and_verify(indices)
        if batch_size not in self._captured_steps:
            self._capture_graph(indices)
            if self.fallback_reason:
                return self.function(indices)
        step = self._captured_steps[batch_size]
        step.indices.copy_(indices)
        step.graph.replay()
        return step.output

    def check_host_state(self) -> None:
        """Return to eager mode if other code has changed the Python-side state since the function was verified."""
        if self.fallback_reason or self._verified_state is None:
            return
        current_state = snapshot_host_state(self.state_root)
        if current_state is None or current_state.objects != self._verified_state.objects:
            self._disable_graphs("its Python-side state changes between epochs")

    def _call_and_verify(self, indices: Tensor) -> Any:
        previous_state = snapshot_host_state(self.state_root)
        with _record_synchronizations() as synchronizations:
            output = self.function(indices)
        if synchronizations:
            self._disable_graphs(f"it synchronizes with the host at {synchronizations[0]}")
        elif previous_state is None:
            self._disable_graphs("its Python-side state cannot be inspected")
        elif previous_state != snapshot_host_state(self.state_root):
            self._disable_graphs("it changes Python-side state or draws random numbers on the host")
        else:
            self._verified_state = previous_state
        return output

    def _capture_graph(self, indices: Tensor) -> None:
        graph = torch.cuda.CUDAGraph()
        static_indices = indices.clone()
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        generator_state = generator.clone_state()
        try:
            with _use_capture_stream() as stream, torch.cuda.graph(graph, stream=stream):
                output = self.function(static_indices)
        except RuntimeError as error:
            generator.graphsafe_set_state(generator_state)  # a failed capture leaves the generator in capture mode
            self._disable_graphs(f"its capture failed: {error}")
        else:
            self._captured_steps[len(indices)] = _CapturedStep(graph, static_indices, output)

    def _disable_graphs(self, reason: str) -> None:
        logger.info("The step runs without a CUDA graph, because %s.", reason)
        self.fallback_reason = reason


@cache
def _get_capture_stream() -> torch.cuda.Stream:
    """Return one stream for all captures, because cuBLAS allocates a permanent workspace for each stream."""
    return torch.cuda.Stream()


@contextmanager
def _use_capture_stream() -> Iterator[torch.cuda.Stream]:
    stream = _get_capture_stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        yield stream
    torch.cuda.current_stream().wait_stream(stream)


@contextmanager
def _record_synchronizations() -> Iterator[list[str]]:
    """Yield a list that, after the block, holds the source location of each synchronization with the host."""
    locations: list[str] = []
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield locations
        finally:
            torch.cuda.set_sync_debug_mode(previous_mode)
    for warning in caught_warnings:
        if SYNCHRONIZATION_WARNING in str(warning.message):
            locations.append(f"{warning.filename}:{warning.lineno}")
