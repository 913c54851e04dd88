"""The declaration of the View-Model ensemble. Listing methods imports none of its submodules."""

from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le, Lt

from eegboard.methods.contract import Count, InputSpec, Model, Natural, Settings, TrainingSet, method


def _describe_skipped_notch(input_spec: InputSpec, settings: Settings) -> str | None:
    mains_hz = settings["mains"]
    nyquist_hz = input_spec.sfreq / 2
    if mains_hz < nyquist_hz:
        return None
    return f"no notch: {mains_hz:g} Hz mains is not below the Nyquist limit, {nyquist_hz:g} Hz"


@method(
    band=(0.5, 32),
    precheck=_describe_skipped_notch,
    version=2,
    reference="Soysal, Kelvin and Oztemel 2025, VISAPP, 942-949",
)
def view_model(
    train: TrainingSet,
    base: Literal["none", "cnn", "autoencoder"] = "cnn",
    classifier: Literal["knn", "forest", "svm", "mlp"] = "forest",
    budget: Count = 10,
    mains: Annotated[float, Ge(0)] = 60.0,
    sigma_ms: Annotated[float, Gt(0), Le(100)] = 10.0,
    windows: Count = 32,
    overlap: Annotated[float, Ge(0), Lt(1)] = 0.5,
    epochs: Count = 20,
    batch_size: Count = 32,
    patience: Natural = 5,
    augment: bool = False,
    accelerate: bool = True,
) -> Model:
    """A vote of three classifiers, each on another view of a channel × time × window matrix.

    Parameters
    ----------
    train : TrainingSet
    base : {"none", "cnn", "autoencoder"}
        The base learner that extracts features from a view.
    classifier : {"knn", "forest", "svm", "mlp"}
    budget : int
        The number of hyperparameter candidates evaluated for each view.
    mains, sigma_ms, windows, overlap
        See `ViewPreprocessor`.
    epochs, batch_size, patience, augment, accelerate
        The base learner's training settings; see `fit_network`.

    Returns
    -------
    ViewEnsemble
    """
    from eegboard.methods.zoo.view_model.base_learners import BaseLearnerConfig
    from eegboard.methods.zoo.view_model.ensemble import fit_ensemble
    from eegboard.methods.zoo.view_model.matrix import ViewPreprocessor

    preprocessor = ViewPreprocessor(train.sfreq, mains, sigma_ms, windows, overlap)
    config = BaseLearnerConfig(epochs, batch_size, patience, augment, accelerate)
    return fit_ensemble(train, preprocessor, base, config, classifier, budget)
