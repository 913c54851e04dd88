"""An experiment: one method, with its settings and seed, on one task."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from eegboard._utils.code.code_dependencies import CodeDependencies, collect_imported_code
from eegboard._utils.code.user_modules import get_function_code, unwrap_function
from eegboard._utils.errors import NotApplicable
from eegboard._utils.hashing import compute_hash
from eegboard.benchmark.execution.device import resolve_device
from eegboard.benchmark.execution.fold import run_fold
from eegboard.benchmark.execution.job import EvaluationJob, FoldJob, LabelledRows
from eegboard.benchmark.fitting.adaptation import FINE_TUNING_MODULE
from eegboard.benchmark.fitting.search import SearchRange
from eegboard.benchmark.planning.method_identity import MethodIdentity, compute_method_identity
from eegboard.benchmark.planning.task import PreparedTask, Task, compute_prior_hash
from eegboard.benchmark.protocols.calibration import select_first_trials
from eegboard.benchmark.protocols.protocol import EvaluationSet, Fold
from eegboard.benchmark.results.environment import get_environment_info, get_package_versions
from eegboard.benchmark.results.result import FoldResult, MethodInfo, Result, Status
from eegboard.benchmark.results.store import build_result_path
from eegboard.datasets.cache.feature_cache import CachedFeatures, load_cached_features
from eegboard.datasets.cache.trial_cache import derive_cached_trials
from eegboard.datasets.preprocessing.version import PREPROCESSING_VERSION
from eegboard.datasets.priors import Prior, check_prior_coverage
from eegboard.datasets.trial_preprocessing import TrialPreprocessing
from eegboard.datasets.trials import Rows
from eegboard.methods.contract import InputSpec, Method, Settings
from eegboard.methods.training.version import TRAINER_VERSION

TRAINER_MODULE = "eegboard.methods.training.trainer"
DECLARED_FIELDS = ("name", "origin", "description", "band", "rate", "control", "author", "reference", "pretraining")
PreloadCallback = Callable[[tuple[str, ...]], None]  # receives the libraries that a method will import


@dataclass(eq=False)
class Experiment:
    """The unit that yields one result.

    Attributes
    ----------
    task : Task
    prepared : PreparedTask
        The task's trials in the method's band and at its rate.
    method : Method
    settings : mapping
        All settings, defaults included.
    method_identity : MethodIdentity
    seed : int
    device : {"cpu", "cuda"}
    note : str
        A caveat to show beside the scores.
    skip_reason : str or None
        Why the method does not apply to the task, if it does not.
    behavior_hash : str
        Tells apart states of a user's method that no other hash does. The runner sets it.
    shots : int or None
        The number of calibration trials for each class, if the protocol has calibration.
    saves_models : bool
        Whether each fold's model is written to a file.
    """

    task: Task
    prepared: PreparedTask
    method: Method
    settings: Settings
    method_identity: MethodIdentity
    seed: int
    device: str
    note: str = ""
    skip_reason: str | None = None
    behavior_hash: str = ""
    shots: int | None = None
    saves_models: bool = False

    @cached_property
    def code(self) -> CodeDependencies:
        """The method's code, and the modules of eegboard that run a fold."""
        code = self.method_identity.code | CodeDependencies(get_function_code(run_fold).files)
        if self.shots is not None and TRAINER_MODULE in code.files:
            code |= collect_imported_code([(FINE_TUNING_MODULE, ())])
        return code

    @cached_property
    def priors(self) -> dict[str, Prior]:
        """The priors that the method declares and the dataset has."""
        return {name: self.task.priors[name] for name in self.method.priors if name in self.task.priors}

    @cached_property
    def identities(self) -> list[str]:
        """The cache key of each fold."""
        return [
            compute_hash(self._compute_data_key(fold), self._method_key, self.shots) for fold in self.prepared.folds
        ]

    @cached_property
    def versions(self) -> dict[str, int]:
        """The declared versions that the scores depend on."""
        versions = {
            "dataset": self.task.dataset.version,
            "preprocessing": PREPROCESSING_VERSION,
            "protocol": self.task.protocol.version,
            "method": self.method.version,
        }
        if TRAINER_MODULE in self.method_identity.code.files:
            versions["trainer"] = TRAINER_VERSION
        return versions

    @cached_property
    def info(self) -> MethodInfo:
        """The description of the method that is stored with the result."""
        method = self.method
        settings = _convert_to_json(self.settings)
        defaults = _convert_to_json({name: parameter.default for name, parameter in method.parameters.items()})
        return MethodInfo(
            settings=settings,
            changed=[name for name, value in settings.items() if value != defaults[name]],
            parameters=dict(method.estimator_parameters),
            code_hash=self.method_identity.code_hash,
            behavior_hash=self.behavior_hash,
            lane="adaptive" if method.adapts else "inductive",
            trains_on_candidates=method.trains_on_candidates,
            prior_widths={name: prior.features.shape[1] for name, prior in self.priors.items()},
            note=self.note,
            **{name: getattr(method, name) for name in DECLARED_FIELDS},
        )

    def write_model(self, fold_index: int, serialized_model: bytes, path: Path) -> None:
        """Write the model of a fold, as its worker serialized it, to `path` with the preprocessing that it needs."""
        from eegboard.benchmark.results import saved_model

        trials, dataset, prepared = self.task.load_trials().trials, self.task.dataset, self.prepared
        if prepare := self.task.protocol.prepare:  # the model takes the reshaped trials
            trials = derive_cached_trials(self.task.load_trials(), TrialPreprocessing(), prepare).trials
        fingerprints = saved_model.compute_fingerprints(trials.X, prepared.folds[fold_index].train)
        model_input = saved_model.ModelInput(
            trials.channels,
            trials.sfreq,
            trials.X.shape[-1],
            dataset.window,
            dataset.band,
            prepared.preprocessing,
            fingerprints,
        )
        classes = np.array(prepared.info.classes)
        description = saved_model.SavedModel(self.method.name, classes, None, model_input, None, self.method.adapts)
        saved_model.write_model(path, description, serialized_model, self.code.sources)

    def get_result_path(self, results_directory: Path) -> Path:
        """Return the path of this experiment's result below `results_directory`."""
        return build_result_path(results_directory, self.prepared.info, self.info, self.seed, self.shots)

    def build_job(self, fold_index: int, stage_directory: Path | None = None) -> FoldJob:
        """Return the work of one fold. Folds keep the stages that they share below `stage_directory`."""
        fold, trials = self.prepared.folds[fold_index], self.prepared.cached.trials
        stage_key = self._compute_data_key(fold)
        if self.method.has_user_code:
            stage_key = compute_hash(stage_key, self._user_code_key)
        return FoldJob(
            name=fold.name,
            identity=self.identities[fold_index],
            method=self.method,
            settings=self.settings,
            code=self.code,
            module_globals=self.method_identity.module_globals,
            signals=self._features.file,
            transform_seconds=self._features.seconds / len(self.prepared.folds),
            transform_seconds_per_trial=self._features.seconds / len(trials),
            input_spec=build_input_spec(self.task, self.prepared),
            metric=self.prepared.info.ranking_metric,
            priors=self.priors,
            train=self._label_rows(fold.train),
            validation=fold.validation,
            evaluations=tuple(map(self._build_evaluation_job, fold.evaluation_sets)),
            seed=self._derive_seed(fold),
            device=self.device,
            stage_directory=stage_directory and stage_directory / stage_key,
            method_key=self._method_key,
            shares_model=len(self.task.protocol.shots) > 1,
            saves_model=self.saves_models,
            task_trial_count=len(self.prepared.info.y),
            is_first=fold_index == 0,
            start_time=self._start_time,
        )

    def build_result(self, status: Status, folds: Sequence[FoldResult], error: str = "") -> Result:
        """Return the result that holds the finished `folds`."""
        result = Result(
            status=status,
            error=error,
            seed=self.seed,
            shots=self.shots,
            identity=compute_hash(self.identities),
            created=datetime.now(UTC),
            versions=self.versions,
            method=self.info.model_copy(update={"input_files": merge_input_files(folds)}),
            task=self.prepared.info,
            environment=get_environment_info(machines=[fold.hardware for fold in folds]),
            code=self.code.user_files,
            folds=[fold.model_copy(update={"input_files": {}, "serialized_model": None}) for fold in folds],
        )
        return result.model_copy(update={"metrics": result.summary()})

    @cached_property
    def _start_time(self) -> float:
        return time.time()

    @cached_property
    def _features(self) -> CachedFeatures:
        if self.method.transform is None:
            return CachedFeatures(self.prepared.cached.signals, 0.0)
        code_key = compute_hash(unwrap_function(self.method.transform).__qualname__, self._code_key)
        return load_cached_features(self.prepared.cached, self.method.transform, code_key)

    @cached_property
    def _method_key(self) -> str:
        method = self.method
        return compute_hash(
            method.name, method.adapts, self.info.settings, self.versions, self._user_code_key, self._code_key
        )

    @cached_property
    def _user_code_key(self) -> str:
        return compute_hash(self.method_identity.code_hash, self.behavior_hash)

    @cached_property
    def _code_key(self) -> str:
        own_hashes = {name: value for name, value in self.code.files.items() if name not in self.code.user_files}
        return compute_hash(own_hashes, get_package_versions(self.code.libraries))

    @cached_property
    def _inputs_key(self) -> str:
        task_keys = self.prepared.info.version, self.prepared.cached.cache_key, self.prepared.info.ranking_metric
        return compute_hash(task_keys, compute_prior_hash(self.priors), self.device, get_package_versions(()))

    def _compute_data_key(self, fold: Fold) -> str:
        return compute_hash(self._inputs_key, fold.name, self.seed)

    def _derive_seed(self, fold: Fold) -> int:
        return int(compute_hash(self.seed, fold.name), 16) % 2**31

    def _label_rows(self, indices: Rows) -> LabelledRows:
        trials = self.prepared.cached.trials
        return LabelledRows(indices, self.prepared.target[indices], trials.subject[indices], trials.stimulus[indices])

    def _build_evaluation_job(self, evaluation_set: EvaluationSet) -> EvaluationJob:
        test = evaluation_set.test
        batches = [np.arange(len(test))]
        if self.method.adapts:
            subjects = self.prepared.cached.trials.subject[test]
            batches = [np.flatnonzero(subjects == subject) for subject in np.unique(subjects)]
        calibration = select_first_trials(evaluation_set.calibration, self.prepared.target, self.shots or 0)
        return EvaluationJob(self._label_rows(calibration), test, batches)


def plan_experiments(
    task: Task,
    method: Method,
    settings: Settings,
    seeds: Sequence[int],
    device: str,
    preload_callback: PreloadCallback | None = None,
) -> list[Experiment]:
    """Return an experiment for each seed, and for each calibration size of the task's protocol.

    Parameters
    ----------
    task : Task
    method : Method
    settings : mapping
        All settings of the method, defaults included.
    seeds : sequence of int
    device : {"auto", "cpu", "cuda"}
    preload_callback : callable or None
        Called before recordings are read, so that workers can import the method's libraries meanwhile.

    Raises
    ------
    NotApplicable
        If the protocol does not fit the dataset. If only the method does not, the experiments have a `skip_reason`.
    """
    identity = compute_method_identity(method, settings)
    if not method.has_user_code and "torch" not in identity.code.libraries:
        device = "cpu"
    elif device == "auto":
        device = resolve_device(device)
    before_reading = partial(preload_callback or (lambda libraries: None), identity.code.libraries)
    try:
        prepared = task.prepare_trials(method.band, method.rate, before_reading)
        note, skip_reason = _check_applicability(task, prepared, method, settings), None
    except NotApplicable as error:
        prepared, note, skip_reason = task.prepare_trials(), "", str(error)
    return [
        Experiment(task, prepared, method, settings, identity, seed, device, note, skip_reason, shots=shots)
        for shots in task.protocol.shots or [None]
        for seed in seeds
    ]


def build_input_spec(task: Task, prepared: PreparedTask) -> InputSpec:
    """Return what a method may know of the task before training."""
    trials = prepared.cached.trials
    classes = tuple(prepared.info.classes)
    return InputSpec(classes, trials.channels, trials.sfreq, trials.X.shape[-1], task.dataset.paradigm)


def merge_input_files(folds: Sequence[FoldResult]) -> dict[str, str]:
    """Return a hash of the files that `folds` opened, by file name without its directory."""
    hashes_by_name: defaultdict[str, set[str]] = defaultdict(set)
    for fold in folds:
        for path, file_hash in fold.input_files.items():
            hashes_by_name[Path(path).name].add(file_hash)
    return {name: compute_hash(sorted(hashes)) for name, hashes in sorted(hashes_by_name.items())}


def _check_applicability(task: Task, prepared: PreparedTask, method: Method, settings: Settings) -> str:
    """Raise `NotApplicable` if the method cannot run on the task. Otherwise return its caveats."""
    if missing_priors := [name for name in method.priors if name not in task.priors]:
        modalities = " and ".join(missing_priors)
        raise NotApplicable(f"It needs {modalities} features, which {task.dataset.name} does not have.")
    if prepared.is_zero_shot and not (method.priors or method.zero_shot):
        raise NotApplicable("It cannot score classes for which it has seen no EEG.")
    if method.adapts and prepared.info.target == "subject":
        raise NotApplicable(
            f"Method {method.name!r} has adapts=True, which is unsupported for target='subject': batching test trials "
            "by subject leaks the label."
        )
    notes = []
    if method.precheck:
        lowest_settings = {
            name: value.low if isinstance(value, SearchRange) else value for name, value in settings.items()
        }
        notes.append(method.precheck(build_input_spec(task, prepared), lowest_settings))
    for name in method.priors:
        notes += [check_prior_coverage(task.priors[name], name, prepared.cached.trials), task.priors[name].note]
    if task.dataset.name.startswith(method.pretrained_on):
        notes.append("pretrained on this dataset")
    return "; ".join(filter(None, dict.fromkeys(notes)))


def _convert_to_json(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` as JSON values. An object is shown without its address or the name of a file's module."""
    values = {name: repr(value) if isinstance(value, SearchRange) else value for name, value in settings.items()}
    return dict(
        to_jsonable_python(values, fallback=lambda value: re.sub(r" at 0x\w+|eegboard_file_\w+\.", "", repr(value)))
    )
