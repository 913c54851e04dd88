"""The protocols that identify the subject from half a second of EEG: on a later day, or later on the same day."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eegboard._utils.errors import NotApplicable
from eegboard.benchmark.protocols.partitions import MaskPair, assign_stratified_partitions, split_sessions
from eegboard.benchmark.protocols.protocol import Fold, Protocol, Target
from eegboard.datasets.trials import Trials, get_unique_values

SEGMENT_SECONDS = 0.5
SAME_DAY_NOTE = "same day, which inflates scores"
SUBJECT_TARGET = Target("subject", extra_metrics=("eer",))


def cut_segments(trials: Trials) -> Trials:
    """Cut each trial into consecutive segments, and drop any remainder. The segments keep their trial's group."""
    _, channel_count, sample_count = trials.X.shape
    segment_length = int(SEGMENT_SECONDS * trials.sfreq)
    segment_count = int((sample_count + 0.5) / (SEGMENT_SECONDS * trials.sfreq))  # the same at any sampling rate
    if not segment_count:
        duration = sample_count / trials.sfreq
        raise NotApplicable(
            f"Identification takes segments of {SEGMENT_SECONDS} s, and the trials last {duration:.3g} s."
        )
    X = trials.X[..., : segment_count * segment_length].reshape(
        len(trials), channel_count, segment_count, segment_length
    )
    segments = X.swapaxes(1, 2).reshape(-1, channel_count, segment_length)
    table_only = replace(trials, X=trials.X[..., :0])
    return replace(table_only.take(np.arange(len(trials)).repeat(segment_count)), X=segments)


def split_identification_sessions(trials: Trials) -> list[Fold]:
    """Return folds that train on each subject's first session, and test on the later ones."""
    advice = "Training and testing on one day inflates the scores; identify-same-day does that, and says so."
    return _build_folds(trials, split_sessions, "one session", advice)


def split_identification_runs(trials: Trials) -> list[Fold]:
    """Return folds that train on the first run of a session of each subject, and test on its later runs."""
    return _build_folds(trials, _split_runs, "one run a session", "Record a second run.")


def _split_runs(trials: Trials, subject: str) -> MaskPair:
    """Return masks of the first run and of the later runs, in the subject's first session that has several."""
    subject_mask = trials.subject == subject
    for session in get_unique_values(trials.session[subject_mask]):
        session_mask = subject_mask & (trials.session == session)
        first_run_mask = session_mask & (trials.run == trials.run[session_mask][0])
        if (session_mask & ~first_run_mask).any():
            break
    return first_run_mask, session_mask & ~first_run_mask


def _build_folds(
    trials: Trials, split_subject: Callable[[Trials, str], MaskPair], limitation: str, advice: str
) -> list[Fold]:
    """Return up to five folds that share their training and test segments, and each validate on another partition."""
    masks = {subject: split_subject(trials, subject) for subject in get_unique_values(trials.subject)}
    untested_subjects = [subject for subject, (_, test_mask) in masks.items() if not test_mask.any()]
    if len(untested_subjects) == len(masks):
        raise NotApplicable(f"Each person has {limitation}, so there is no later one to test on. {advice}")
    if untested_subjects:
        raise NotApplicable(
            f"There is only {limitation}, and so nothing to test on, for subject {', '.join(untested_subjects)}. "
            "Choose the others with --subjects."
        )
    train, test = map(np.flatnonzero, np.any(list(masks.values()), axis=0))
    # A subject whose training segments form one group is never validated on, or one fold would not know that subject.
    divisible_subjects = [subject for subject, (mask, _) in masks.items() if len(set(trials.group[mask])) > 1]
    if not divisible_subjects:
        raise NotApplicable(
            "Each person has one training trial, or trials that all overlap in time, so none can be held out for "
            "validation. Use a window no longer than the time between cues."
        )
    divisible_mask = np.isin(trials.subject[train], divisible_subjects)
    partitions = np.full(len(train), -1)
    partitions[divisible_mask] = assign_stratified_partitions(train[divisible_mask], trials.subject, trials.group)
    return [
        Fold.create_without_calibration(str(index + 1), train, partitions == index, test)
        for index in np.unique(partitions[divisible_mask])
    ]


PROTOCOLS = (
    Protocol(
        "identify",
        split_identification_sessions,
        "Name the person: train on the first session, test on the later ones",
        SUBJECT_TARGET,
        cut_segments,
    ),
    Protocol(
        "identify-same-day",
        split_identification_runs,
        "Name the person: train on a session's first run, test on its later ones",
        SUBJECT_TARGET,
        cut_segments,
        note=SAME_DAY_NOTE,
    ),
)
