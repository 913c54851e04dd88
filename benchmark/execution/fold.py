"""Execution of one fold: fit a method, adapt the model to any calibration trials, and score the test trials."""

import pickle
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from eegboard._utils.serialization import serialize_object
from eegboard.benchmark.execution import model_outputs
from eegboard.benchmark.execution.device import initialize_device, measure_gpu_usage, read_clock
from eegboard.benchmark.execution.job import EvaluationJob, FoldJob, LabelledRows
from eegboard.benchmark.execution.scoring import (
    check_batch_invariance,
    check_class_names,
    check_predict_agreement,
    predict_class_scores,
    score_probe_trials,
)
from eegboard.benchmark.fitting.adaptation import adapt_model
from eegboard.benchmark.fitting.search import search_settings
from eegboard.benchmark.results.result import Cost, FoldResult
from eegboard.methods.contract import Settings, TrainingSet
from eegboard.methods.training.stage_cache import Arrays, StageCache

MEMORY_SAMPLING_SECONDS = 0.05
MAX_PREDICT_CHECK_TRIALS = 64


@dataclass
class Stopwatch:
    """Wall and CPU seconds on `device`, summed over the blocks that `measure_block` encloses."""

    device: str
    wall_seconds: float = 0.0
    cpu_seconds: float = 0.0

    @contextmanager
    def measure_block(self) -> Iterator[None]:
        """Add the duration of the enclosed block."""
        wall_start, cpu_start = read_clock(self.device), time.process_time()
        yield
        self.wall_seconds += read_clock(self.device) - wall_start
        self.cpu_seconds += time.process_time() - cpu_start


def run_fold(job: FoldJob) -> FoldResult:
    """Run `job` on one thread with freshly seeded generators, so that it gives the same scores in any process."""
    import_libraries(job.code.libraries)
    device = initialize_device(job.device, job.seed)
    fit_watch, predict_watch = Stopwatch(device), Stopwatch(device)
    with threadpool_limits(1), _measure_peak_memory() as peak_bytes, measure_gpu_usage(device) as gpu_usage:
        train = build_training_set(job, job.train, job.validation, device)
        with fit_watch.measure_block():
            searched_settings = search_settings(job.method, train, job.settings, job.method_key)
            settings = {**job.settings, **searched_settings}
            model = fit_model(job, train, settings)
        scores = []
        for evaluation in job.evaluations:
            no_validation = np.zeros(len(evaluation.calibration.y), dtype=bool)
            calibration = build_training_set(job, evaluation.calibration, no_validation, device)
            with fit_watch.measure_block():
                adapted_model = adapt_model(job.method, settings, model, train, calibration)
            scores.append(score_test_trials(adapted_model, job, evaluation, predict_watch))
    shared_seconds = np.sum([(job.transform_seconds, job.transform_seconds), *train.stages.reused], axis=0)
    cost = Cost(
        wall_seconds=round(fit_watch.wall_seconds + predict_watch.wall_seconds + shared_seconds[0], 4),
        cpu_seconds=round(fit_watch.cpu_seconds + predict_watch.cpu_seconds + shared_seconds[1], 4),
        gpu_seconds=gpu_usage.seconds and round(gpu_usage.seconds, 4),
        peak_memory_mb=round(peak_bytes[0] / 2**20),
        predict_ms_per_trial=round(1000 * predict_watch.wall_seconds / len(job.test), 4),
        **model_outputs.measure_model(model, job),
    )
    return FoldResult(
        name=job.name,
        identity=job.identity,
        cost=cost,
        test=job.test.astype(np.int32),
        scores=np.concatenate(scores),
        **model_outputs.collect_optional_outputs(model, job, searched_settings),
    )


def fit_model(job: FoldJob, train: TrainingSet, settings: Settings) -> Any:
    """Fit the job's method. A model that several calibration sizes share is fitted once, if it can be pickled."""
    if not job.shares_model:
        return job.method(train, **settings)
    fitted_models = []

    def fit_and_serialize() -> Arrays:
        # The method gets a copy of the trials, since it may modify them and they are used again for adaptation.
        fitted_models.append(job.method(replace(train, X=train.X.copy()), **settings))
        with suppress(Exception):
            return {"model": np.frombuffer(serialize_object(fitted_models[0]), dtype=np.uint8)}
        return {}

    arrays = train.stages.get_or_compute_arrays({"method": job.method_key}, fit_and_serialize)
    if not fitted_models and "model" in arrays:
        return pickle.loads(arrays["model"].tobytes())
    if not fitted_models:
        fit_and_serialize()
    return fitted_models[0]


def build_training_set(job: FoldJob, rows: LabelledRows, validation: NDArray[np.bool_], device: str) -> TrainingSet:
    """Return a private copy of the trials `rows`, with all else that the job's method may see."""
    return TrainingSet(
        X=job.signals.read_rows(rows.indices),
        y=rows.y.copy(),
        subject=rows.subject.copy(),
        validation=validation.copy(),
        sfreq=job.input_spec.sfreq,
        channels=job.input_spec.channels,
        candidates=np.array(job.input_spec.classes),
        stimulus=rows.stimulus.copy(),
        priors=job.priors,
        seed=job.seed,
        device=device,
        stages=StageCache(job.stage_directory, module_hashes=job.code.files),
        paradigm=job.input_spec.paradigm,
        metric=job.metric,
    )


def score_test_trials(model: Any, job: FoldJob, evaluation: EvaluationJob, stopwatch: Stopwatch) -> NDArray[np.float32]:
    """Return the model's scores for `evaluation.test`, which it sees in a shuffled order, and check the contract."""
    classes = job.input_spec.classes
    check_class_names(model, np.concatenate([job.train.y, evaluation.calibration.y]), classes)
    scores = np.empty((len(evaluation.test), len(classes)), dtype=np.float32)
    generator = np.random.default_rng(job.seed)
    for batch in evaluation.batches:
        shuffled_batch = generator.permutation(batch)
        test_indices = evaluation.test[shuffled_batch]
        X = job.signals.read_rows(test_indices)
        probe_scores = None
        if not job.method.adapts:
            probe_scores = score_probe_trials(model, job.signals.read_rows(job.train.indices[:2]), X, classes)
        with stopwatch.measure_block():
            scores[shuffled_batch] = predict_class_scores(model, X, classes)
        if probe_scores is not None:
            check_batch_invariance(probe_scores, scores[shuffled_batch])
        del X
        checked_count = len(batch) if job.method.adapts else MAX_PREDICT_CHECK_TRIALS
        checked_scores = scores[shuffled_batch[:checked_count]]
        check_predict_agreement(model, job.signals.read_rows(test_indices[:checked_count]), checked_scores, classes)
    return scores


def import_libraries(names: Iterable[str]) -> None:
    """Import the modules `names`. A failure is ignored, since the method raises it again if it needs the module."""
    for name in names:
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            import_module(name)


@contextmanager
def _measure_peak_memory() -> Iterator[list[int]]:
    """Yield a list whose only item is the highest resident size in bytes that has been sampled."""
    process, stop_event = psutil.Process(), threading.Event()
    peak_bytes = [process.memory_info().rss]

    def sample_memory() -> None:
        while not stop_event.wait(MEMORY_SAMPLING_SECONDS):
            peak_bytes[0] = max(peak_bytes[0], process.memory_info().rss)

    threading.Thread(target=sample_memory, daemon=True).start()
    try:
        yield peak_bytes
    finally:
        stop_event.set()
        peak_bytes[0] = max(peak_bytes[0], process.memory_info().rss)
