"""Pretrained EEG encoders from braindecode, each as a frozen linear probe or fine-tuned."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from eegboard.methods.contract import InputSpec, Method, Model, Settings, TrainingSet
from eegboard.methods.training.shared_settings import NonNegativeFloat, declare_network_method
from eegboard.methods.zoo.foundation.weight_files import resolve_weight_file

SAMPLING_RATE = 200.0
DEFAULT_WEIGHTS = {
    "cbramod": "braindecode/cbramod-pretrained",
    "labram": "braindecode/labram-pretrained",
    "biot": "braindecode/biot-pretrained-six-datasets-18chs",
}
Pooling = Literal["flatten", "mean"]


def _check_encoder(name: str, input_spec: InputSpec, settings: Settings) -> str:
    """Download and load the weights once, before any fold starts. Return the caveats of the scores."""
    from eegboard.methods.zoo.foundation.encoders import ENCODER_TYPES

    encoder = ENCODER_TYPES[name](settings["weights"], input_spec.channels, input_spec.n_times)
    notes = ["fine-tuned" if settings["finetune"] else "frozen encoder", *encoder.notes]
    if settings["weights"] != DEFAULT_WEIGHTS[name]:
        notes.append("custom weights, whose pretraining data may differ from the declared data")
    return "; ".join(notes)


def _declare_foundation_method(name: str, default_pooling: Pooling, **declarations: Any) -> Method:
    @declare_network_method(
        patience=10,
        augment=False,
        lr=1e-4,
        weight_decay=0.05,
        name=name,
        rate=SAMPLING_RATE,
        precheck=partial(_check_encoder, name),
        **declarations,
    )
    def fit_foundation_model(
        train: TrainingSet,
        weights: Annotated[str | Path, AfterValidator(resolve_weight_file)] = DEFAULT_WEIGHTS[name],
        finetune: bool = False,
        pooling: Pooling = default_pooling,
        probe_alpha: NonNegativeFloat = 1.0,
        **shared_settings: Any,
    ) -> Model:
        from eegboard.methods.zoo.foundation.classifier import finetune_encoder, fit_linear_probe
        from eegboard.methods.zoo.foundation.encoders import ENCODER_TYPES

        encoder = ENCODER_TYPES[name](str(weights), train.channels, train.X.shape[-1])
        if finetune:
            return finetune_encoder(encoder, pooling, train, **shared_settings)
        return fit_linear_probe(encoder, pooling, train, probe_alpha)

    return fit_foundation_model


cbramod = _declare_foundation_method(
    "cbramod",
    "flatten",
    description="CBraMod, a pretrained transformer that attends across channels and across time separately.",
    reference="Wang et al. 2025, ICLR",
    pretraining="the Temple University Hospital EEG corpus",
    pretrained_on=("tueg", "tuh", "tuab", "tuev"),
)
labram = _declare_foundation_method(
    "labram",
    "mean",
    description="LaBraM, a pretrained transformer over one-second patches of named channels.",
    reference="Jiang et al. 2024, ICLR",
    pretraining="a collection of EEG datasets that includes PhysioNet's motor imagery recordings",
    pretrained_on=("eegmmi", "moabb:PhysionetMI", "moabb:BI2015a"),
)
biot = _declare_foundation_method(
    "biot",
    "mean",
    description="BIOT, a pretrained transformer over the spectra of bipolar channels.",
    reference="Yang et al. 2023, NeurIPS",
    pretraining="six clinical and sleep datasets: PREST, SHHS, CHB-MIT, IIIC Seizure, TUAB and TUEV",
    pretrained_on=("shhs", "chbmit", "chb-mit", "tuab", "tuev"),
)
FOUNDATION_METHODS = tuple(DEFAULT_WEIGHTS)  # the built-in methods that cannot run without pretrained weights
