"""BraVL: a variational autoencoder of EEG, images and language, and an SVM on its latents."""

from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt

from eegboard._utils.errors import InputError, NotApplicable
from eegboard.methods.contract import Count, InputSpec, Method, Natural, Settings, TrainingSet, method

REFERENCE = "Du et al. 2023, IEEE Trans. Pattern Anal. Mach. Intell. 45(9)"


def _check_window(input_spec: InputSpec, settings: Settings) -> None:
    window = list(settings["window"])
    start_index, stop_index = (round(seconds * input_spec.sfreq) for seconds in window)
    if not 0 <= start_index < stop_index:
        raise InputError(f"window={window} must satisfy 0 <= start < stop in seconds, such as window=[0.07,0.4].")
    if stop_index > input_spec.n_times:
        trial_seconds = input_spec.n_times / input_spec.sfreq
        raise NotApplicable(f"window={window} exceeds the trial duration of {trial_seconds:g} s.")


def _declare_variant(modality: str, reference: str) -> Method:
    def fit_variant(
        train: TrainingSet,
        epochs: Count = 500,
        batch_size: Count = 1024,
        patience: Natural = 0,
        augment: bool = False,
        accelerate: bool = True,
        lr: Annotated[float, Gt(0)] = 1e-4,
        intra: Annotated[float, Ge(0)] = 1e-3,
        inter: Annotated[float, Ge(0)] = 1e-3,
        window: tuple[float, float] = (0.07, 0.4),
        language: Literal["paired", "shuffled", "none"] = "paired",
        sample: bool = True,
    ) -> Any:
        from eegboard.methods.zoo.bravl.fitting import fit_bravl
        from eegboard.methods.zoo.bravl.training import Schedule

        schedule = Schedule(epochs, batch_size, patience, augment, accelerate, lr, intra, inter)
        language_modality = None if language == "none" else modality
        return fit_bravl(train, schedule, window, language_modality, language == "shuffled", sample)

    return method(
        fit_variant,
        name=f"bravl-{modality}",
        description=f"A variational autoencoder of EEG, image and {modality} features, with an SVM on its latents.",
        priors=("image", modality),
        trains_on_candidates=True,
        precheck=_check_window,
        reference=reference,
        version=2,
    )


bravl_text = _declare_variant("text", REFERENCE)
bravl_audio = _declare_variant("audio", f"Audio Outperforms Text for Visual Decoding, after {REFERENCE}")
