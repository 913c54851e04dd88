"""The description of one fold's work, which is all that a worker receives."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from eegboard._utils.code.code_dependencies import CodeDependencies
from eegboard.datasets.cache.signal_file import SignalFile
from eegboard.datasets.priors import Prior
from eegboard.datasets.trials import Names, Rows
from eegboard.methods.contract import InputSpec, Method, Settings


@dataclass(frozen=True)
class LabelledRows:
    """The `indices` of trials that a method may learn from, with the class, subject and stimulus of each."""

    indices: Rows
    y: Names
    subject: Names
    stimulus: Names


@dataclass(frozen=True)
class EvaluationJob:
    """Trials to adapt a model with, and trials to score.

    Attributes
    ----------
    calibration : LabelledRows
    test : ndarray of int
        Indices into the task's trials. Their labels are not part of the job.
    batches : list of ndarray of int
        Indices into `test` that are scored in one call: all of them or, for an adaptive method, one subject's.
    """

    calibration: LabelledRows
    test: Rows
    batches: list[Rows]


@dataclass(frozen=True)
class FoldJob:
    """One fold of one experiment. It holds no label of a test trial."""

    name: str
    identity: str
    method: Method
    settings: Settings
    code: CodeDependencies  # its libraries are imported before seeding and timing
    module_globals: Mapping[str, Mapping[str, Any]]
    signals: SignalFile  # the trials, or the output of the method's transform
    transform_seconds: float  # this fold's share of the time that the transform took
    transform_seconds_per_trial: float
    input_spec: InputSpec
    metric: str
    priors: Mapping[str, Prior]
    train: LabelledRows
    validation: NDArray[np.bool_]
    evaluations: tuple[EvaluationJob, ...]
    seed: int
    device: str
    stage_directory: Path | None
    method_key: str  # identifies the method with its settings, in the stage cache
    shares_model: bool  # whether other jobs, with other calibration sizes, need the same fitted model
    saves_model: bool
    task_trial_count: int  # the rows of `signals` after these belong to a training dataset
    is_first: bool  # embeddings, latency and model size are taken from the first fold alone
    start_time: float  # POSIX timestamp; files modified after it are outputs of the method, not inputs

    @property
    def test(self) -> Rows:
        """The indices of all test trials."""
        return np.concatenate([evaluation.test for evaluation in self.evaluations])


@dataclass(frozen=True)
class Failure:
    """Why a fold has no scores. `traceback` is set for an unexpected exception."""

    status: Literal["failed", "not applicable"]
    message: str
    traceback: str = ""
