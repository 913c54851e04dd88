"""Finished folds on disk, and the check that those of a user's method may still be reused."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from eegboard._utils.code.input_files import has_changed_file
from eegboard._utils.errors import InputError
from eegboard._utils.hashing import compute_hash
from eegboard.benchmark.execution.job import FoldJob
from eegboard.benchmark.execution.scoring import LOWEST_SCORE
from eegboard.benchmark.planning.experiment import Experiment
from eegboard.benchmark.results import store
from eegboard.benchmark.results.result import FoldResult, Record, Result

logger = logging.getLogger(__name__)


class _BehaviorRecord(Record):
    behavior_hash: str


@dataclass(frozen=True)
class ReuseCheck:
    """A stored fold that is to be recomputed, before any fold of the experiments in `group` is reused or pooled.

    Attributes
    ----------
    group : list of Experiment
        The seeds of one method, with one set of settings, on one task.
    build_job : callable
        Returns the job that computed the stored fold, without access to stored stages.
    stored_fold : FoldResult
    """

    group: list[Experiment]
    build_job: Callable[[], FoldJob]
    stored_fold: FoldResult


class FoldCache:
    """The folds that are stored in `output_directory`."""

    def __init__(self, output_directory: Path) -> None:
        self.directory = output_directory / "folds"
        self.results_directory = output_directory / "results"

    def read_fold(self, identity: str) -> FoldResult | None:
        """Return the fold with the cache key `identity`, unless it is missing or corrupt, or an input file changed."""
        with suppress(InputError):
            fold = store.read_record(FoldResult, self.directory / f"{identity}.json")
            if fold.identity == identity and not has_changed_file(fold.input_files):
                return fold
        return None

    def write_fold(self, fold: FoldResult) -> None:
        """Store `fold` under its cache key."""
        store.write_record(fold, self.directory / f"{fold.identity}.json")

    def get_model_path(self, identity: str) -> Path:
        """Return the path of the saved model of the fold with the cache key `identity`."""
        return store.get_model_path(self.directory.parent, identity)

    def apply_behavior_hash(self, experiment: Experiment) -> Experiment:
        """Return `experiment` with the `behavior_hash` that was last recorded for its method's code."""
        with suppress(InputError):
            if experiment.method.has_user_code:
                record = store.read_record(_BehaviorRecord, self._get_behavior_path(experiment))
                return replace(experiment, behavior_hash=record.behavior_hash)
        return experiment

    def plan_reuse_checks(self, experiments: Sequence[Experiment]) -> list[ReuseCheck]:
        """Return a check for each group of seeds of a user's method that has stored folds or stored results.

        The cache key cannot cover all that a user's code depends on, such as environment variables, or files that
        compiled libraries and child processes open. Recomputing one fold shows such a change.
        """
        groups: dict[str, list[Experiment]] = {}
        for experiment in experiments:
            if experiment.method.has_user_code and not experiment.skip_reason:
                key = compute_hash(experiment.prepared.info.version, experiment.info.model_dump(mode="json"))
                groups.setdefault(key, []).append(experiment)
        checks = [self._find_stored_fold(group) or self._find_stored_result(group) for group in groups.values()]
        return [check for check in checks if check]

    def record_check_output(self, check: ReuseCheck, fold: FoldResult) -> None:
        """If `fold` differs from the stored one, give the method a new `behavior_hash`, which no stored fold has."""
        if _have_equal_scores(fold, check.stored_fold):
            return
        experiment = check.group[0]
        logger.info(
            "%s: fold %s gives other scores than when it was stored, so no stored fold of this method is reused.",
            experiment.method.name,
            fold.name,
        )
        behavior_hash = compute_hash(experiment.behavior_hash, fold.identity, fold.scores)
        store.write_record(_BehaviorRecord(behavior_hash=behavior_hash), self._get_behavior_path(experiment))

    def _get_behavior_path(self, experiment: Experiment) -> Path:
        return self.directory / f"{compute_hash(experiment.method.name, experiment.info.code_hash)}.behavior"

    def _find_stored_fold(self, group: list[Experiment]) -> ReuseCheck | None:
        for experiment in group:
            for index, identity in enumerate(experiment.identities):
                if fold := self.read_fold(identity):
                    return ReuseCheck(group, partial(replace(experiment, saves_models=False).build_job, index), fold)
        return None

    def _find_stored_result(self, group: list[Experiment]) -> ReuseCheck | None:
        """Find a result of another seed, which the leaderboard would pool with those of `group`."""
        experiment = group[0]
        directory = experiment.get_result_path(self.results_directory).parent
        seeds = {member.seed for member in group}
        for path in sorted(directory.glob(f"{store.make_slug(experiment.method.name)}-*.json")):
            with suppress(InputError):
                result = store.read_result(path, with_extras=False)
                if result.status == "ok" and result.seed not in seeds and _share_row(result, experiment):
                    return ReuseCheck(
                        group, partial(replace(experiment, seed=result.seed).build_job, 0), result.folds[0]
                    )
        return None


def _share_row(result: Result, experiment: Experiment) -> bool:
    compared_fields = {"name", "settings", "parameters", "code_hash", "behavior_hash"}
    return (
        result.task.version == experiment.prepared.info.version
        and result.shots == experiment.shots
        and result.versions == experiment.versions
        and result.method.model_dump(include=compared_fields) == experiment.info.model_dump(include=compared_fields)
    )


def _have_equal_scores(fold: FoldResult, stored_fold: FoldResult) -> bool:
    scores, stored_scores = fold.scores, stored_fold.scores
    if scores.shape != stored_scores.shape or (scores.argmax(axis=1) != stored_scores.argmax(axis=1)).any():
        return False
    return np.allclose(scores, stored_scores, rtol=1e-6, atol=1e-6 * np.ptp(scores[scores > LOWEST_SCORE]))
