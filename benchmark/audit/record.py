"""The stored form of an audit."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import Field

from eegboard._utils.errors import InputError
from eegboard.benchmark.results import store
from eegboard.benchmark.results.result import Record

DIRECTORY_NAME = "audits"  # beside `results`

logger = logging.getLogger(__name__)


class ProbeResult(Record):
    """Whether the class can be told from something other than the brain's response.

    Attributes
    ----------
    probe : str
        The probe's name.
    score, interval, chance : float, (float, float) and float, or None
        Balanced accuracy over all test trials, its 95 % interval and its chance level; None if the probe cannot run.
    p_value : float or None
        One-sided, with Holm's correction over the probes.
    detected : bool
    message : str
        What the outcome means and what to do, or why the probe cannot run.
    """

    probe: str
    score: float | None = None
    interval: tuple[float, float] | None = None
    chance: float | None = None
    p_value: float | None = None
    detected: bool = False
    message: str


class Ablation(Record):
    """A method's `score` on the part of the data called `name`. If it is None, `message` says why."""

    kind: Literal["overall", "region", "band", "time"]
    name: str
    score: float | None = None
    message: str = ""


class Audit(Record):
    """The probes of one task and, for each audited method by name, its ablations in the task's ranking `metric`."""

    format: Literal[2] = 2
    dataset: str
    protocol: str
    task_version: str
    labels: list[str]
    metric: str
    probes: list[ProbeResult]
    ablations: dict[str, list[Ablation]] = Field(default_factory=dict)

    def get_path(self, output_directory: Path) -> Path:
        """Return the path of this audit below `output_directory`."""
        name = f"{store.make_slug(self.dataset)}-{store.make_slug(self.protocol)}-{self.task_version[:8]}.json"
        return output_directory / DIRECTORY_NAME / name


def read_audits(paths: Iterable[Path]) -> dict[str, Audit]:
    """Return the audits that belong to the output or results directories `paths`, by task version."""
    directories = [path.parent / DIRECTORY_NAME if path.name == "results" else path / DIRECTORY_NAME for path in paths]
    audits = {}
    for file in (file for directory in directories for file in sorted(directory.glob("*.json"))):
        try:
            audit = store.read_record(Audit, file)
        except InputError as error:
            logger.warning("An audit is not shown: %s", error)
        else:
            audits[audit.task_version] = audit
    return audits
