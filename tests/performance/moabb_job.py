"""The reference job: PhysioNet left or right under LOSO, with MOABB and braindecode's EEGClassifier.

Usage: moabb_job.py METHOD SUBJECTS EPOCHS JOBS DEVICE OUTPUT_DIRECTORY
Prints the accuracy of each subject as JSON.
"""

import json
import math
import os
import sys

os.environ["MOABB_DOWNLOAD_PROVIDER"] = (
    "upstream"  # the default provider connects to the network even if the files are present
)

import numpy as np
from moabb.datasets import PhysionetMI
from moabb.evaluations import CrossSubjectEvaluation
from moabb.paradigms import LeftRightImagery
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline

BATCH_SIZE = 64
TRIALS_PER_SUBJECT = 45
NETWORKS = {"eegnet": "EEGNet", "shallow-convnet": "ShallowFBCSPNet", "conformer": "EEGConformer", "msvtnet": "MSVTNet"}


class PhysionetLeftRight(PhysionetMI):
    """Reads only runs 4, 8 and 12, as eegboard does."""

    def __init__(self):
        super().__init__()
        self.feet_runs = []


class UnitPowerScaler(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.scale_ = (np.vdot(X, X) / X.size) ** -0.5
        return self

    def transform(self, X):
        return np.multiply(X, self.scale_, dtype=np.float32)


def build_pipeline(method, subject_count, epochs, device):
    if method == "tangent-lr":
        from pyriemann.estimation import Covariances
        from pyriemann.tangentspace import TangentSpace
        from sklearn.linear_model import LogisticRegression

        return make_pipeline(Covariances("oas"), TangentSpace(), LogisticRegression())
    import torch
    from braindecode import EEGClassifier
    from skorch.callbacks import LRScheduler

    from eegboard.methods.training.trainer import TrainingConfig
    from eegboard.methods.zoo.msvtnet import compute_joint_loss

    step_count = epochs * math.ceil((subject_count - 1) * TRIALS_PER_SUBJECT / BATCH_SIZE)
    schedule = LRScheduler(
        "LambdaLR",
        step_every="batch",
        lr_lambda=lambda step: TrainingConfig().compute_lr_factor((step + 0.5) / step_count),
    )
    network_options = {
        "eegnet": {"module__batch_norm_momentum": 0.1},
        "msvtnet": {"module__return_features": True, "criterion": lambda: compute_joint_loss},
    }
    network = EEGClassifier(
        NETWORKS[method],
        optimizer=torch.optim.AdamW,
        optimizer__lr=1e-3,
        batch_size=BATCH_SIZE,
        max_epochs=epochs,
        train_split=None,
        iterator_train__drop_last=False,
        callbacks=[schedule],
        device=device,
        verbose=0,
        **network_options.get(method, {}),
    )
    return make_pipeline(UnitPowerScaler(), network)


def main(method, subject_count, epochs, job_count, device, output_directory):
    dataset = PhysionetLeftRight()
    dataset.subject_list = list(range(1, int(subject_count) + 1))
    low_frequency, high_frequency = (8, 30) if method == "tangent-lr" else (0.5, 40)
    paradigm = LeftRightImagery(fmin=low_frequency, fmax=high_frequency, tmin=0, tmax=4 - 1 / 160, scorer="accuracy")
    evaluation = CrossSubjectEvaluation(
        paradigm=paradigm, datasets=[dataset], n_jobs=int(job_count), hdf5_path=output_directory
    )
    table = evaluation.process({method: build_pipeline(method, int(subject_count), int(epochs), device)})
    print(json.dumps(dict(zip(table["subject"].astype(str), table["score"].astype(float), strict=True))))


if __name__ == "__main__":
    main(*sys.argv[1:])
