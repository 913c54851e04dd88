"""Experimental paradigms, with the default band, window and ranking metric of each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Paradigm:
    """The defaults that a type of experiment implies.

    Attributes
    ----------
    band : (float, float)
        Passband in Hz.
    window : (float, float)
        Start and stop of a trial, in seconds after the cue. The stop is excluded.
    metric : str
        Name of the metric that ranks methods and selects training epochs.
    moabb_band : (float, float)
        Passband of the corresponding MOABB paradigm, in Hz.
    """

    band: tuple[float, float]
    window: tuple[float, float]
    metric: str
    moabb_band: tuple[float, float]


DEFAULT_PARADIGM = "motor-imagery"
PARADIGMS: dict[str, Paradigm] = {
    "motor-imagery": Paradigm(band=(0.5, 40.0), window=(0.0, 4.0), metric="accuracy", moabb_band=(8.0, 32.0)),
    "p300": Paradigm(band=(1.0, 24.0), window=(0.0, 0.8), metric="auc", moabb_band=(1.0, 24.0)),
    # The band includes the first four harmonics of stimuli of up to 22 Hz.
    "ssvep": Paradigm(band=(3.0, 90.0), window=(0.0, 4.0), metric="accuracy", moabb_band=(7.0, 45.0)),
    # Recordings of different classes usually differ in length, so the classes are unbalanced.
    "continuous": Paradigm(band=(0.5, 40.0), window=(0.0, 2.0), metric="balanced_accuracy", moabb_band=(7.0, 45.0)),
}
