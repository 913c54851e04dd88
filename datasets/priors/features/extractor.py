"""The batching and caching that all `eegboard features` commands share."""

import inspect
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import batched
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from rich.progress import track

from eegboard._utils.code.code_dependencies import collect_code_dependencies
from eegboard._utils.errors import InputError
from eegboard._utils.files import get_cache_directory, open_atomic_file
from eegboard._utils.hashing import compute_file_hash, compute_hash
from eegboard._utils.terminal import console
from eegboard.datasets.priors import Prior
from eegboard.datasets.priors.features.checkpoint import Checkpoint
from eegboard.datasets.priors.features.items import Item

logger = logging.getLogger(__name__)


@dataclass
class Extractor[Source: (Path, str)](ABC):
    """A model that is applied to files or texts.

    Results are cached by the item's content, the checkpoint's revision, `get_cache_options`, the version of
    `library_name` and the source code of the subclass.
    """

    checkpoint: Checkpoint
    library_name: ClassVar[str] = "transformers"

    @abstractmethod
    def load_model(self, device: str) -> None:
        """Load the model. This is called only if some result is not cached."""

    @abstractmethod
    def prepare_inputs(self, item: Item[Source]) -> Iterable[Any]:
        """Return at least one model input for `item`. A video has one for each clip."""

    @abstractmethod
    def process_batch(self, inputs: list[Any]) -> Iterable[Any]:
        """Return a result for each of `inputs`. It must not depend on the rest of the batch."""

    def get_cache_options(self) -> Mapping[str, object]:
        """Return the JSON values, other than the checkpoint's files, that affect the results."""
        return {}

    def build_prior_rows(self, item: Item[Source], results: NDArray[Any]) -> Mapping[str, NDArray[Any]]:
        """Return the rows of `item` in a prior by stimulus name, from its (input, feature) `results`."""
        return {item.stimulus: results.mean(axis=0)}


def run_extractor[Source: (Path, str)](
    extractor: Extractor[Source], items: Sequence[Item[Source]], batch_size: int, device: str = "auto"
) -> Iterator[NDArray[Any]]:
    """Apply `extractor` to `items`, caching each item's results as soon as they are complete.

    Parameters
    ----------
    extractor : Extractor
    items : sequence of Item
        Items with equal content are computed once.
    batch_size : int
        Number of model inputs in a batch. Batches span items.
    device : str
        A torch device, or "auto".

    Returns
    -------
    iterator of ndarray of shape (n_inputs, ...)
        The results of each item.
    """
    cache_directory = get_cache_directory() / "features" / _compute_extractor_hash(extractor)
    cache_paths = [cache_directory / f"{_compute_content_hash(item)}.npy" for item in items]
    pending_items = {path: item for path, item in zip(cache_paths, items, strict=True) if not _is_cached(path)}
    if pending_items:
        extractor.load_model(device)
        computed_results = _compute_results(extractor, pending_items, batch_size)
        for cache_path, results in track(computed_results, "Computing", total=len(pending_items), console=console):
            if results.dtype.kind == "f" and not np.isfinite(results).all():
                location = pending_items[cache_path].location
                raise InputError(f"{extractor.checkpoint.name} returned features that are not finite for {location}.")
            with open_atomic_file(cache_path) as file:
                np.save(file, results, allow_pickle=False)
    logger.info("%d computed, %d reused.", len(pending_items), len(items) - len(pending_items))
    return (np.load(path, allow_pickle=False) for path in cache_paths)


def extract_prior[Source: (Path, str)](
    extractor: Extractor[Source], items: Sequence[Item[Source]], batch_size: int, device: str = "auto", note: str = ""
) -> Prior:
    """Return the features of `items` as a prior with `note`. See `run_extractor` for the other parameters."""
    features, labels, stimuli = [], [], []
    for item, results in zip(items, run_extractor(extractor, items, batch_size, device), strict=True):
        for stimulus, row in extractor.build_prior_rows(item, results).items():
            features.append(row)
            labels.append(item.label)
            stimuli.append(stimulus)
    checkpoint = extractor.checkpoint
    return Prior(np.array(features), np.array(labels), np.array(stimuli), checkpoint.name, checkpoint.revision, note)


def _compute_results(
    extractor: Extractor[Any], items_by_path: Mapping[Path, Item[Any]], batch_size: int
) -> Iterator[tuple[Path, NDArray[Any]]]:
    """Yield each item's cache path and stacked results, as soon as its last input is processed."""
    item_results = []
    for batch in batched(_iterate_inputs(extractor, items_by_path), batch_size):
        batch_results = extractor.process_batch([model_input for model_input, _ in batch])
        for (_, completed_path), result in zip(batch, batch_results, strict=True):
            item_results.append(result)
            if completed_path is not None:
                yield completed_path, np.stack(item_results)
                item_results = []


def _iterate_inputs(
    extractor: Extractor[Any], items_by_path: Mapping[Path, Item[Any]]
) -> Iterator[tuple[Any, Path | None]]:
    """Yield each model input, with its item's cache path if it is the item's last input and else with None."""
    for cache_path, item in items_by_path.items():
        inputs = iter(extractor.prepare_inputs(item))
        current_input = next(inputs)
        for next_input in inputs:
            yield current_input, None
            current_input = next_input
        yield current_input, cache_path


def _compute_extractor_hash(extractor: Extractor[Any]) -> str:
    extractor_class = type(extractor)
    code_hashes = collect_code_dependencies(Path(inspect.getfile(extractor_class))).files
    library_version = version(extractor.library_name)
    options = extractor.get_cache_options()
    return compute_hash(extractor_class.__name__, extractor.checkpoint.revision, options, library_version, code_hashes)


def _compute_content_hash(item: Item[Any]) -> str:
    if not isinstance(item.source, Path):
        return compute_hash(item.source)
    try:
        return compute_file_hash(item.source)
    except OSError as error:
        raise InputError(f"{item.location} cannot be read: {error.strerror}.") from error


def _is_cached(path: Path) -> bool:
    try:
        np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError):
        return False
    return True
