"""The weighting of classes in a classifier's loss."""

from eegboard.methods.contract import TrainingSet


def requires_balanced_classes(train: TrainingSet) -> bool:
    """Return whether all classes must have equal total weight, whatever their numbers of trials.

    Parameters
    ----------
    train : TrainingSet

    Returns
    -------
    bool
        True for P300 tasks, and for tasks that are ranked by balanced accuracy.
    """
    return train.paradigm == "p300" or train.metric == "balanced_accuracy"
