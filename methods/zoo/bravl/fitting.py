"""Fitting of BraVL: scale the modalities, train the autoencoder, and fit the SVM on latents of the stimuli."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.decomposition import PCA

from eegboard.datasets.trials import Names, Rows, Signals
from eegboard.methods.components.random_generators import compute_trial_fingerprints, create_trial_generators
from eegboard.methods.components.stimuli import Features, IsotropicScaler, look_up_features
from eegboard.methods.contract import TrainingSet
from eegboard.methods.training.trainer import Curves
from eegboard.methods.zoo.bravl.model import LATENT_SIZE, Autoencoder, Batch
from eegboard.methods.zoo.bravl.svm import BatchedSvm, Matrix
from eegboard.methods.zoo.bravl.training import REPETITION_COUNT, Schedule, Trainer

IMAGE_COMPONENT_COUNT = 100


@dataclass
class BravlModel:
    """A fitted BraVL.

    Attributes
    ----------
    autoencoder : Autoencoder
        In float64 on the CPU, because float32 rounding varies with the batch and would flip some of the SVM's votes.
    time_slice : slice
        The samples of a trial that are used.
    scaler : IsotropicScaler
    svm : BatchedSvm
    seed : int or None
        The seed for sampling a trial's latent. With None, the latent is the posterior mean.
    curves_ : dict of str to list of float
    """

    autoencoder: Autoencoder
    time_slice: slice
    scaler: IsotropicScaler
    svm: BatchedSvm
    seed: int | None
    curves_: Curves

    @property
    def classes_(self) -> Names:
        return self.svm.classes_

    @property
    def n_parameters_(self) -> int:
        return sum(parameter.numel() for parameter in self.autoencoder.parameters())

    def decision_function(self, X: Signals) -> Matrix:
        """Map trials (n_trials, n_channels, n_times) in µV to the SVM's votes (n_trials, n_classes)."""
        eeg = torch.from_numpy(self.scaler.transform(X[..., self.time_slice])).double()
        posterior = self.autoencoder.infer_posterior({"eeg": eeg})
        if self.seed is None:
            return self.svm.decision_function(posterior.mean.numpy())
        generators = create_trial_generators(compute_trial_fingerprints(X), self.seed)
        noise = np.array([generator.normal(size=LATENT_SIZE) for generator in generators])
        return self.svm.decision_function(posterior.draw_sample(torch.from_numpy(noise)).numpy())


def fit_bravl(
    train: TrainingSet,
    schedule: Schedule,
    window: tuple[float, float],
    language_modality: str | None,
    shuffle_language: bool,
    sample_latents: bool,
) -> BravlModel:
    """Train the autoencoder and fit the SVM.

    Parameters
    ----------
    train : TrainingSet
    schedule : Schedule
    window : tuple of float
        The start and stop of the samples that are used, in seconds from the start of a trial.
    language_modality : str or None
        The prior that is the third modality, if any.
    shuffle_language : bool
        Whether to permute the third modality's features between stimuli, as a control.
    sample_latents : bool
        Whether a test trial's latent is sampled from its posterior or is the posterior mean.

    Returns
    -------
    BravlModel
    """
    torch.manual_seed(train.seed)
    time_slice = slice(*(round(seconds * train.sfreq) for seconds in window))
    validation_mask = train.validation if schedule.patience else np.zeros_like(train.validation)
    scaler = IsotropicScaler.fit(train.X[~validation_mask, :, time_slice])
    eeg = scaler.transform(train.X[..., time_slice])

    labels, stimuli, stimulus_indices = _index_stimuli(train)
    training_indices = stimulus_indices[~validation_mask]
    seen_mask = np.isin(labels, train.y)
    stimulus_features = {
        "image": _reduce_dimension(look_up_features(train, "image", labels, stimuli), training_indices)
    }
    if language_modality:
        features = look_up_features(train, language_modality, labels, stimuli)
        if shuffle_language:
            for indices in (np.flatnonzero(seen_mask), np.flatnonzero(~seen_mask)):
                features[indices] = features[indices[torch.randperm(len(indices)).numpy()]]
        stimulus_features[language_modality] = features
    trial_features = {"eeg": eeg}
    for modality, features in stimulus_features.items():
        # The likelihood's SD is fixed, so a modality's weight is its total variance. Each is scaled to that of the EEG.
        modality_scaler = IsotropicScaler.fit(features[training_indices], total_variance=eeg.shape[1])
        stimulus_features[modality] = modality_scaler.transform(features)
        trial_features[modality] = stimulus_features[modality][stimulus_indices]

    feature_counts = {modality: features.shape[1] for modality, features in trial_features.items()}
    autoencoder = Autoencoder(feature_counts).to(train.device)
    curves = Trainer(autoencoder, schedule).fit(
        _select_rows(trial_features, ~validation_mask, train.device),
        _select_rows(stimulus_features, ~seen_mask, train.device),
        _select_rows(trial_features, validation_mask, train.device),
    )
    autoencoder.requires_grad_(False).cpu()
    svm = _fit_svm(autoencoder, stimulus_features, labels, train.candidates)
    return BravlModel(autoencoder.double(), time_slice, scaler, svm, train.seed if sample_latents else None, curves)


def _index_stimuli(train: TrainingSet) -> tuple[Names, Names, Rows]:
    """Return the label and name of each training or unseen-class stimulus, and each trial's index into them."""
    prior = train.priors["image"]
    unseen_mask = ~np.isin(prior.label, train.y)
    missing_classes = np.setdiff1d(train.candidates, np.append(prior.label, train.y))  # their lookup raises InputError
    labels = np.concatenate([train.y, prior.label[unseen_mask], missing_classes])
    stimuli = np.concatenate([train.stimulus, prior.stimulus[unseen_mask], missing_classes])
    (unique_labels, unique_stimuli), indices = np.unique([labels, stimuli], axis=1, return_inverse=True)
    return unique_labels, unique_stimuli, indices[: len(train.y)]


def _reduce_dimension(features: Features, training_indices: Rows) -> Features:
    """Project onto the training rows' principal components, if their rank can exceed `IMAGE_COMPONENT_COUNT`."""
    if min(features.shape[1], len(np.unique(training_indices))) <= IMAGE_COMPONENT_COUNT:
        return features
    pca = PCA(IMAGE_COMPONENT_COUNT, svd_solver="covariance_eigh").fit(features[training_indices])
    return pca.transform(features)


def _fit_svm(
    autoencoder: Autoencoder, stimulus_features: dict[str, Features], labels: Names, candidates: Names
) -> BatchedSvm:
    class_indices = [np.resize(np.flatnonzero(labels == candidate), REPETITION_COUNT) for candidate in candidates]
    indices = np.stack(class_indices, axis=1).ravel()  # interleaved, so that each class spans all mixture components
    posterior = autoencoder.infer_posterior(_select_rows(stimulus_features, indices, "cpu"))
    latents = posterior.draw_sample(torch.randn_like(posterior.mean))
    return BatchedSvm(latents.double().numpy(), labels[indices])


def _select_rows(features_by_modality: dict[str, Features], selection: np.ndarray, device: str) -> Batch:
    return {
        modality: torch.as_tensor(features[selection], device=device)
        for modality, features in features_by_modality.items()
    }
