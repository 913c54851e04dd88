import numpy as np
import pytest

from eegboard import DataConfig, InputError
from tests.helpers.runner import plan_experiment, run_in_process

DATASET_SOURCE = """
import numpy as np
from eegboard import Dataset, Trials
CHANNELS, CLASSES, SFREQ = {channels}, {classes}, {sfreq}
def read_subject(subject):
    labels = np.resize(CLASSES, 30)
    X = np.random.default_rng([SFREQ, ord(subject)]).normal(0, 10, (30, len(CHANNELS), SFREQ))
    X[np.char.lower(labels) == "left", :] *= np.where(np.array(CHANNELS) == "C4", 4, 1)[:, None]
    yield Trials.create_from_arrays(X, SFREQ, CHANNELS, subject=subject, label=labels)
DATA = Dataset({name!r}, {subjects}, lambda subject: (), read_subject, window=(0, 1), band=None, simulated=True)
"""


def plan_transfer(
    directory, training_subjects, protocol=None, channels=("C4", "Pz", "C3"), classes=("Left", "Right", "feet")
):
    test_fields = {"channels": ["C3", "Cz", "C4"], "classes": ["left", "right", "tongue"], "sfreq": 100}
    (directory / "test.py").write_text(DATASET_SOURCE.format(name="test", subjects=["1", "2"], **test_fields))
    training_fields = {"channels": channels, "classes": classes, "sfreq": 128}
    (directory / "other.py").write_text(
        DATASET_SOURCE.format(name="other", subjects=training_subjects, **training_fields)
    )
    config = DataConfig(directory / "test.py", train_dataset=str(directory / "other.py"))
    return plan_experiment("csp-lda", config, protocol, settings={"filters": 2})


def test_shared_channels_and_classes_are_matched_by_name(tmp_path):
    experiment = plan_transfer(tmp_path, ["a", "b"])
    trials, (fold,) = experiment.prepared.cached.trials, experiment.prepared.folds
    assert (trials.channels, trials.sfreq, len(fold.train), len(fold.test)) == (("C3", "C4"), 100, 40, 40)
    result = run_in_process(experiment)
    assert (result.task.classes, result.task.subjects) == (["left", "right"], ["1", "2"])
    assert "trained on other" in result.task.labels and result.metrics["accuracy"] > 0.9


@pytest.mark.parametrize("protocol", [None, "loso", "calibration"])
def test_same_person_is_left_out_of_training(protocol, tmp_path):
    if protocol == "calibration":
        from eegboard.benchmark.protocols import find_protocol, set_shots

        protocol = set_shots(find_protocol(protocol), 2)
    prepared = plan_transfer(tmp_path, ["1", "2", "3"], protocol).prepared
    training_subjects = [np.unique(prepared.cached.trials.subject[fold.train]).tolist() for fold in prepared.folds]
    assert training_subjects == [["training/2", "training/3"], ["training/1", "training/3"]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"channels": ["O1"]}, "none of the test dataset's channels"),
        ({"classes": ["left", "up"]}, "fewer than two"),
        ({"protocol": "pooled"}, "takes the protocols"),
    ],
)
def test_incompatible_training_dataset_is_refused(arguments, message, tmp_path):
    with pytest.raises(InputError, match=message):
        plan_transfer(tmp_path, ["a"], **arguments)
