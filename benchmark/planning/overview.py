"""The summary of a run's data, and of what was excluded from it, that is logged before any training."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from eegboard._utils.markdown import sanitize_line
from eegboard.benchmark.planning.experiment import Experiment
from eegboard.benchmark.planning.task_info import iterate_session_splits
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.trials import Trials, get_unique_values

MAX_LISTED_NAMES = 10
MAX_LISTED_NOTES = 30

logger = logging.getLogger(__name__)


def log_data_overview(experiments: Sequence[Experiment]) -> None:
    """Log a summary of each dataset, taken from the experiment whose trials are closest to the recordings."""
    ordered_experiments = sorted(
        experiments, key=lambda experiment: (bool(experiment.task.protocol.prepare), bool(experiment.method.rate))
    )
    for dataset in dict.fromkeys(experiment.task.dataset for experiment in experiments):
        experiment = next(experiment for experiment in ordered_experiments if experiment.task.dataset is dataset)
        trials = experiment.prepared.cached.trials.take(slice(len(experiment.prepared.info.y)))
        name = f"{dataset.name} (simulated)" if dataset.simulated else dataset.name
        title = f"{name}: {len(trials):,} trials at {trials.sfreq:g} Hz"
        if not experiment.task.protocol.prepare:
            title += f", from {dataset.window[0]:g} to {dataset.window[1]:g} s after the cue"
        lines = [
            title,
            *_describe_trials(trials),
            *_describe_session_splits(experiments, dataset),
            *_describe_notes(experiment.prepared.info.left_out),
        ]
        logger.info("\n".join(map(sanitize_line, lines)))


def _describe_trials(trials: Trials) -> Iterator[str]:
    subjects, class_counts = get_unique_values(trials.subject), Counter(trials.label.tolist())
    yield _format_line("Subjects", subjects)
    yield _format_line("Sessions", get_unique_values(trials.session))
    yield _format_line("Channels", trials.channels)
    yield _format_line("Classes", [f"{name} ({count:,})" for name, count in sorted(class_counts.items())])
    present_pairs = set(zip(trials.subject.tolist(), trials.label.tolist(), strict=True))
    lines = []
    for subject in subjects:
        if missing_classes := [name for name in sorted(class_counts) if (subject, name) not in present_pairs]:
            lines.append(f"  Subject {subject} has no trial of: {_abbreviate_names(missing_classes)}")
    yield from lines[:MAX_LISTED_NOTES]


def _describe_session_splits(experiments: Sequence[Experiment], dataset: Dataset) -> Iterator[str]:
    """Say which sessions train, for each protocol that tests a subject on other sessions."""
    prepared_tasks = {item.task.protocol.name: item.prepared for item in experiments if item.task.dataset is dataset}
    for protocol_name, prepared in prepared_tasks.items():
        trials, subjects_by_split = prepared.cached.trials, defaultdict(list)
        for subject, train, test in iterate_session_splits(trials, prepared.folds):
            train_names, test_names = (
                _abbreviate_names(get_unique_values(trials.session[side])) for side in (train, test)
            )
            subjects_by_split[f"trains on session {train_names} and tests on {test_names}"].append(subject)
        for description, subjects in list(subjects_by_split.items())[:MAX_LISTED_NOTES]:
            yield f"  {protocol_name} {description} (subject {_abbreviate_names(subjects)})"


def _describe_notes(notes: Iterable[str]) -> Iterator[str]:
    """A note that many recordings share is shown once. Exclusions come first."""
    sources_by_cause: dict[str, list[str]] = {}
    for note in notes:
        source, _, cause = note.partition(": ")
        sources_by_cause.setdefault(cause, []).append(source)
    if sources_by_cause:
        yield "  Left out or corrected:"
    for cause in sorted(sources_by_cause, key=lambda cause: "left out" not in cause)[:MAX_LISTED_NOTES]:
        line, *other_sources = sources_by_cause[cause]
        if other_sources:
            line += f" and {len(other_sources)} more"
        yield f"    {line}: {cause}" if cause else f"    {line}"
    if (omitted_count := len(sources_by_cause) - MAX_LISTED_NOTES) > 0:
        yield f"    and {omitted_count} more, which each result file lists as task.left_out."


def _format_line(heading: str, names: Sequence[str]) -> str:
    label = f"{heading} ({len(names)}):"
    return f"  {label:<16}{_abbreviate_names(names)}"


def _abbreviate_names(names: Sequence[str]) -> str:
    if len(names) > MAX_LISTED_NAMES:
        names = [*names[: MAX_LISTED_NAMES - 1], "...", names[-1]]
    return ", ".join(names)
