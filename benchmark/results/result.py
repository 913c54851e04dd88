"""A result: one method's scores for every test trial of a task, with one seed. Every metric is derived from them."""

import math
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, PrivateAttr, model_validator

from eegboard._utils.errors import InputError, build_unknown_name_error
from eegboard._utils.hashing import compute_hash
from eegboard.benchmark.analysis import metrics
from eegboard.benchmark.analysis.metrics import Labels, Scores, Values
from eegboard.benchmark.results.array_serialization import HalfMatrix, Indices, Matrix, Vector
from eegboard.benchmark.results.migration import migrate_result

if TYPE_CHECKING:
    from eegboard.benchmark.results.saved_model import SavedModel

Status = Literal["ok", "failed", "not applicable"]
RankingMetric = Literal["accuracy", "balanced_accuracy", "auc"]
NonNegativeFloat = Annotated[float, Field(ge=0, lt=1e15)]
MAX_CONFUSION_CELLS = 2**27  # the metrics count each pair of classes for each subject or fold


class Record(BaseModel):
    """Base class of the immutable records that are stored as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")  # null would not load


class Cost(Record):
    """Time and memory of one fold, or of all folds of a result."""

    wall_seconds: NonNegativeFloat
    cpu_seconds: NonNegativeFloat
    gpu_seconds: NonNegativeFloat | None
    peak_memory_mb: NonNegativeFloat
    parameters: Annotated[int, Field(ge=0, lt=2**63)] | None
    predict_ms_per_trial: NonNegativeFloat
    latency_ms: NonNegativeFloat | None = None  # median time of a call with one trial
    model_megabytes: NonNegativeFloat | None = None  # size of the pickled model


class FoldExtras(Record):
    """Optional outputs of a fold, which are stored beside the result file and need not be published.

    Attributes
    ----------
    curves : dict of str to list of float
        One value for each epoch, by curve name.
    embeddings : ndarray of shape (n_trials, n_features) or None
        The embeddings of all trials of the task, from the first fold's model.
    anchors : ndarray of shape (n_classes, n_features) or None
        One point for each class, in the space of `embeddings`.
    """

    curves: dict[str, Annotated[list[float], Field(fail_fast=True)]] = Field(default_factory=dict)
    embeddings: HalfMatrix | None = None
    anchors: HalfMatrix | None = None


class FoldResult(FoldExtras):
    """The scores and the cost of one fold.

    Attributes
    ----------
    name : str
        The fold's name, which under `loso` is the test subject.
    identity : str
        The fold's cache key.
    cost : Cost
        Time and memory.
    test : ndarray of shape (n_test_trials,)
        Indices into the task's trials.
    scores : ndarray of shape (n_test_trials, n_classes)
        Probabilities or decision values.
    best_params : dict
        The settings that a search chose from this fold's training trials.
    hardware : dict of str to str
        The CPU and GPU models that computed the fold.
    input_files : dict of str to str
        The hash of each data file that a user's method opened, by local path. Only the fold cache holds them.
    """

    name: str
    identity: str
    cost: Cost
    test: Indices
    scores: Matrix
    best_params: dict[str, Any] = Field(default_factory=dict)
    hardware: dict[str, str] = Field(default_factory=dict)
    input_files: dict[str, str] = Field(default_factory=dict)
    serialized_model: bytes | None = Field(default=None, exclude=True, repr=False)  # on its way from a worker to a file


class TaskInfo(Record):
    """The description of a task that is stored with each of its results."""

    dataset: str
    protocol: str
    version: str  # hash of the raw data, priors, trials and folds; only results that share it are comparable
    origin: str  # the value of `--dataset`
    options: dict[str, Any] = {}  # the fields of `DataConfig` that were set
    target: str
    ranking_metric: RankingMetric = "accuracy"
    averages_folds: bool = False  # as MOABB does: a subject's metric is the mean over its folds and sessions
    max_shots: int | None = None  # calibration trials of each class that are reserved before the test trials
    classes: list[str]
    subjects: list[str]
    dataset_subjects: int
    folds: int
    extra_metrics: list[Literal["top5", "eer"]] = []
    simulated: bool
    note: str = ""
    left_out: list[str] = []
    empty_subjects: list[str] = []  # subjects that were selected but have no trials
    sessions: list[str] = []
    runs: list[str] = []
    y: Indices  # for each trial, an index into `classes`; -1 for a class that is only trained on
    subject: Indices  # for each trial, an index into `subjects`
    session: Indices | None = None  # for each trial, an index into `sessions`
    run: Indices | None = None  # for each trial, an index into `runs`
    onset: Vector | None = None  # for each trial, the seconds from the start of its run to its cue

    @property
    def labels(self) -> list[str]:
        """The caveats that are shown wherever the task's scores appear."""
        labels = []
        if self.simulated:
            labels.append("simulated")
        if len(self.subjects) < self.dataset_subjects:
            labels.append(f"{len(self.subjects)} of {self.dataset_subjects} subjects")
        if self.note:
            labels.append(self.note)
        return labels


class MethodInfo(Record):
    """The description of a method that is stored with each of its results."""

    name: str
    origin: str  # the value of `--method`; empty for an object that is defined in a script or notebook
    description: str = ""
    settings: dict[str, Any]  # defaults included
    changed: list[str] = []  # names of the settings that differ from their defaults
    parameters: dict[str, Any] = {}  # a scikit-learn estimator's parameters that differ from their defaults
    code_hash: str = ""  # of the user's code, its state and the files that settings name; empty if there are none
    input_files: dict[str, str] = {}  # hash of each data file that the method opened, by file name
    behavior_hash: str = ""  # set when a recomputed fold showed a change that none of the other hashes covers
    band: tuple[float, float] | None = None
    rate: float | None = None
    lane: Literal["inductive", "adaptive"]
    control: bool = False
    trains_on_candidates: bool = False
    author: str = ""
    reference: str = ""
    pretraining: str = ""
    prior_widths: dict[str, int] = {}  # feature count of each prior that the method declares
    note: str = ""

    @property
    def labels(self) -> list[str]:
        """The changed settings and the caveats that are shown wherever the method's scores appear."""
        labels = [f"{name}={self.settings.get(name)}" for name in self.changed]
        if self.lane == "adaptive":
            labels.append("adaptive")
        if self.trains_on_candidates:
            labels.append("trains on test stimuli")
        if self.note:
            labels.append(self.note)
        return labels


class Provenance(Record):
    """Where a submitted result came from."""

    source_hash: str = ""  # SHA-256 of the submitted bytes
    commit: str = ""
    dependencies: dict[str, str] = {}  # installed version of each package that the submission declares
    verified: bool = False  # the board's maintainer computed these scores


class Result(Record):
    """One method's scores for every test trial of a task, with one seed.

    Attributes
    ----------
    status : {"ok", "failed", "not applicable"}
        A failed result holds the cause in `error`, and the folds that had finished.
    metrics : dict of str to float or None
        A copy of `summary()` for people who read the file.
    seed : int
        The seed from which each fold's seed is derived.
    shots : int or None
        The number of calibration trials for each class, or None if the protocol has no calibration.
    identity : str
        The hash of the cache keys of all folds.
    created : datetime or None
        When the result was first written. It is None for results of format 1.
    versions : dict of str to int
        The declared versions that the scores depend on: "dataset", "preprocessing", "protocol", "method" and, for
        networks, "trainer".
    method : MethodInfo
    task : TaskInfo
    provenance : Provenance or None
        Set for a result on a board.
    environment : dict of str to str
        Versions of Python and the libraries, and hardware models.
    code : dict of str to str
        The hash of each of the user's modules, by module name.
    folds : list of FoldResult
    """

    format: Literal[2] = 2
    status: Status
    error: str = ""
    metrics: dict[str, float | None] = {}
    seed: int
    shots: Annotated[int, Field(ge=0)] | None = None
    identity: str
    created: AwareDatetime | None = None
    versions: dict[str, int]
    method: MethodInfo
    task: TaskInfo
    provenance: Provenance | None = None
    environment: dict[str, str]
    code: dict[str, str] = {}
    folds: list[FoldResult] = Field(fail_fast=True)
    _path: Path | None = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _migrate_format(cls, content: Any) -> Any:
        if isinstance(content, dict) and content.get("format") == 1:
            return migrate_result(content)
        return content

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        task = self.task
        if self.status == "ok" and (len(self.folds) != task.folds or not self.folds):
            raise ValueError(f"it holds {len(self.folds)} of the task's {task.folds} folds")
        if len(task.y) != len(task.subject) or not 0 <= task.subject.min() <= task.subject.max() < len(task.subjects):
            raise ValueError("task.subject does not hold an index into task.subjects for each trial")
        for column, names in ((task.session, task.sessions), (task.run, task.runs)):
            if column is not None and (
                len(column) != len(task.y) or not 0 <= column.min() <= column.max() < len(names)
            ):
                raise ValueError("task.session or task.run does not hold a valid index for each trial")
        if task.onset is not None and len(task.onset) != len(task.y):
            raise ValueError("task.onset does not hold a value for each trial")
        group_count = max(len(self.folds), 1 if task.target == "subject" else len(task.subjects))
        if group_count * len(task.classes) ** 2 > MAX_CONFUSION_CELLS:
            raise ValueError(f"{len(task.classes)} classes for {group_count} subjects or folds are past the limit")
        if any(fold.scores.shape != (len(fold.test), len(task.classes)) for fold in self.folds):
            raise ValueError("a fold lacks a score for each test trial and class")
        if self.folds:
            if not 0 <= self.test_indices.min() <= self.test_indices.max() < len(task.y):
                raise ValueError("it scores trials that the task does not have")
            if not 0 <= self.y.min() <= self.y.max() < len(task.classes) or not np.isfinite(self.scores).all():
                raise ValueError("its labels or scores are out of range")
        return self

    @cached_property
    def test_indices(self) -> Labels:
        """The test trials of all folds, concatenated. `y` and `scores` follow this order."""
        return np.concatenate([fold.test for fold in self.folds])

    @cached_property
    def scores(self) -> Scores:
        """The scores of all folds, of shape (n_test_trials, n_classes)."""
        return np.concatenate([fold.scores for fold in self.folds])

    @property
    def y(self) -> Labels:
        """The true class of each test trial, as an index into `task.classes`."""
        return self.task.y[self.test_indices]

    @property
    def is_verified(self) -> bool:
        """Whether the provenance states that the board's maintainer computed the scores."""
        return self.provenance is not None and self.provenance.verified

    @property
    def revision(self) -> str:
        """A hash of the method's declared versions, code and input files. Seeds are pooled only if they share it."""
        method = self.method
        declared_versions = [self.versions.get("method"), self.versions.get("trainer")]
        return compute_hash(declared_versions, method.code_hash, method.behavior_hash, method.input_files)

    @cached_property
    def by_subject(self) -> dict[str, Values]:
        """Each metric for each of `task.subjects`, over all its test trials; NaN for a subject that has none."""
        task = self.task
        if task.target == "subject":
            values = metrics.compute_class_metrics(self.y, self.scores, task.extra_metrics)
            scored_subjects = task.classes
        else:
            # NumPy sorts integers of 16 bits or fewer several times faster.
            subject_indices = task.subject[self.test_indices].astype(np.min_scalar_type(len(task.subjects)))
            if task.averages_folds:
                values = self._average_fold_metrics(subject_indices)
            else:
                values = metrics.compute_subject_metrics(self.y, self.scores, subject_indices, task.extra_metrics)
            scored_subjects = task.subjects[: len(values["accuracy"])]
        index_by_subject = {subject: index for index, subject in enumerate(scored_subjects)}
        indices = [index_by_subject.get(subject, -1) for subject in task.subjects]
        return {name: np.append(column, np.nan)[indices] for name, column in values.items()}

    def compute_fold_metrics(self) -> dict[str, Values]:
        """Return each metric for each fold, as arrays of shape (n_folds,)."""
        return metrics.compute_group_metrics(self.y, self.scores, self._fold_indices, self.task.extra_metrics)

    def load_model(self, fold_name: str | int) -> "SavedModel":
        """Load the model of one fold of a run that had `--save-models`. Loading a model may run code.

        Parameters
        ----------
        fold_name : str or int
            The fold's name, which under `loso` is the test subject.
        """
        from eegboard.benchmark.results.saved_model import load_model
        from eegboard.benchmark.results.store import get_model_path

        folds = {fold.name: fold for fold in self.folds}
        if str(fold_name) not in folds:
            raise build_unknown_name_error("fold", str(fold_name), folds)
        if self._path is None or len(self._path.parents) < 4:
            raise InputError("This result is not in an output directory, so it has no saved models.")
        path = get_model_path(self._path.parents[3], folds[str(fold_name)].identity)
        if not path.is_file():
            raise InputError(f"The model of fold {fold_name} was not saved. Run it again with --save-models.")
        return load_model(path)

    def bind_to_path(self, path: Path) -> Self:
        """Record that this result is stored at `path`, from where its saved models are found, and return it."""
        self._path = path.absolute()
        return self

    @property
    def _fold_indices(self) -> Labels:
        return np.repeat(np.arange(len(self.folds)), [len(fold.test) for fold in self.folds])

    def _average_fold_metrics(self, subject_indices: Labels) -> dict[str, Values]:
        """Compute each metric for each combination of subject, session and fold, and average it for each subject."""
        sessions = self.task.subject if self.task.session is None else self.task.session
        keys = np.stack([subject_indices, sessions[self.test_indices], self._fold_indices])
        unique_keys, group_indices = np.unique(keys, axis=1, return_inverse=True)
        values = metrics.compute_group_metrics(self.y, self.scores, group_indices, self.task.extra_metrics)
        subject_masks = unique_keys[0] == np.arange(subject_indices.max() + 1)[:, None]
        return {
            name: metrics.compute_defined_mean(np.where(subject_masks, column, np.nan))
            for name, column in values.items()
        }

    def summary(self) -> dict[str, float | None]:
        """Return each metric's mean over subjects; None if it is undefined or the method did not finish."""
        if self.status != "ok":
            return dict.fromkeys((*metrics.METRICS, *self.task.extra_metrics))
        means = {name: float(metrics.compute_defined_mean(values)) for name, values in self.by_subject.items()}
        return {name: None if math.isnan(mean) else mean for name, mean in means.items()}

    def compute_cost(self) -> Cost:
        """Return seconds summed over folds, the maximum memory and parameter count, and the mean prediction time."""
        costs = [fold.cost for fold in self.folds]
        gpu_seconds = [cost.gpu_seconds for cost in costs if cost.gpu_seconds is not None]
        return Cost(
            wall_seconds=sum(cost.wall_seconds for cost in costs),
            cpu_seconds=sum(cost.cpu_seconds for cost in costs),
            gpu_seconds=sum(gpu_seconds) if gpu_seconds else None,
            peak_memory_mb=max((cost.peak_memory_mb for cost in costs), default=0),
            parameters=max((cost.parameters for cost in costs if cost.parameters is not None), default=None),
            predict_ms_per_trial=sum(cost.predict_ms_per_trial for cost in costs) / max(len(costs), 1),
            latency_ms=costs[0].latency_ms if costs else None,
            model_megabytes=costs[0].model_megabytes if costs else None,
        )
