"""A fitted model's optional outputs and measurements. A failure in one of them costs no scores."""

import logging
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_jsonable_python

from eegboard._utils.serialization import measure_serialized_size, serialize_object
from eegboard.benchmark.execution.job import FoldJob
from eegboard.benchmark.execution.scoring import predict_class_scores
from eegboard.methods.contract import Settings

EMBEDDING_BATCH_SIZE = 256
MAX_EMBEDDING_VALUES = 2**25
LATENCY_CALL_COUNT = 7
LATENCY_TIMEOUT_SECONDS = 1.0

logger = logging.getLogger(__name__)


def measure_model(model: Any, job: FoldJob) -> dict[str, Any]:
    """Return the fields of `Cost` that describe the model: its parameter count, latency and size."""
    measurements: dict[str, Any] = {"parameters": None}
    with _log_failure(job, "n_parameters_"):
        if (parameter_count := getattr(model, "n_parameters_", None)) is not None:
            measurements["parameters"] = max(0, int(np.int64(parameter_count)))
    if job.is_first:
        with suppress(Exception):  # an adaptive model may need several trials
            measurements["latency_ms"] = round(1000 * _measure_latency(model, job), 4)
        with suppress(Exception):  # not every model can be pickled
            measurements["model_megabytes"] = round(measure_serialized_size(model) / 1e6, 6)
    return measurements


def collect_optional_outputs(model: Any, job: FoldJob, searched_settings: Settings) -> dict[str, Any]:
    """Return the fields of `FoldResult` that are optional, such as curves, embeddings and the serialized model."""
    outputs: dict[str, Any] = {"best_params": dict(searched_settings)}
    with _log_failure(job, "curves_"):
        curves = getattr(model, "curves_", {})
        outputs["curves"] = {str(name): [round(float(value), 4) for value in curve] for name, curve in curves.items()}
    with _log_failure(job, "best_params_"):
        best_params = {str(name): value for name, value in getattr(model, "best_params_", {}).items()}
        outputs["best_params"] |= to_jsonable_python(best_params, fallback=_convert_to_json)
    if job.saves_model:
        with _log_failure(job, "model"):
            outputs["serialized_model"] = serialize_object((model, job.method.transform))
    if job.is_first and hasattr(model, "embed"):
        with _log_failure(job, "embed"):  # a network may have a layer that happens to be named `embed`
            outputs["embeddings"] = _scale_for_half_precision(_embed_all_trials(model, job))
        with _log_failure(job, "anchors_"):
            if "embeddings" in outputs and getattr(model, "anchors_", None) is not None:
                outputs["anchors"] = _get_anchors(model, job, outputs["embeddings"].shape[1])
    return outputs


@contextmanager
def _log_failure(job: FoldJob, attribute_name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("%s: `%s` is not stored. %s: %s", job.method.name, attribute_name, type(error).__name__, error)


def _measure_latency(model: Any, job: FoldJob) -> float:
    """Return the median seconds of a call with one trial, including that trial's share of the method's transform."""
    durations: list[float] = []
    while len(durations) < LATENCY_CALL_COUNT and sum(durations) < LATENCY_TIMEOUT_SECONDS:
        X = job.signals.read_rows(job.test[:1])
        start_time = time.perf_counter()
        predict_class_scores(model, X, job.input_spec.classes)
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations) + job.transform_seconds_per_trial


def _embed_all_trials(model: Any, job: FoldJob) -> NDArray[np.float64]:
    """Embed every trial of the task with one model, so that subjects can be compared in a common space."""
    trial_count = job.task_trial_count
    batches = []
    for start in range(0, trial_count, EMBEDDING_BATCH_SIZE):
        X = job.signals.read_rows(np.arange(start, min(start + EMBEDDING_BATCH_SIZE, trial_count)))
        batches.append(np.asarray(model.embed(X), dtype=np.float64).reshape(len(X), -1))
        feature_count = batches[0].shape[1]
        if not 0 < trial_count * feature_count <= MAX_EMBEDDING_VALUES:
            raise ValueError(f"{trial_count} x {feature_count} values are not between 1 and {MAX_EMBEDDING_VALUES}")
    return np.concatenate(batches)


def _get_anchors(model: Any, job: FoldJob, feature_count: int) -> NDArray[np.float64]:
    model_classes = [str(name) for name in model.classes_]
    anchors = np.asarray(model.anchors_, dtype=np.float64).reshape(len(model_classes), feature_count)
    return _scale_for_half_precision(anchors[[model_classes.index(name) for name in job.input_spec.classes]])


def _scale_for_half_precision(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Scale by a power of two to a maximum near 1, which float16 holds. The analysis uses directions alone."""
    if not np.isfinite(values).all():
        raise ValueError("some values are NaN or infinite")
    return np.ldexp(values, -np.frexp(np.abs(values).max())[1])


def _convert_to_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else type(value).__name__
