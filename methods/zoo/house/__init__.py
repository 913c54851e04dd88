"""eegboard's entry: a stack of linear models whose branches follow from the paradigm, the montage and the trials."""

from eegboard.methods.contract import InputSpec, Model, Settings, TrainingSet, method
from eegboard.methods.zoo.house.model import HouseModel


def _describe_development_data(input_spec: InputSpec, settings: Settings) -> str:
    return "developed on about half of each board dataset's subjects"


@method(author="eegboard", precheck=_describe_development_data, version=3)
def house(train: TrainingSet) -> Model:
    """Stacked linear models of the waveform, of band covariances in time windows, and of the paradigm's response.

    Parameters
    ----------
    train : TrainingSet

    Returns
    -------
    HouseModel
    """
    return HouseModel(train, adapts=False)


@method(author="eegboard", precheck=_describe_development_data, version=3, adapts=True)
def house_adaptive(train: TrainingSet) -> Model:
    """`house` with Euclidean alignment and centring of each person's trials, the test person's included.

    Parameters
    ----------
    train : TrainingSet

    Returns
    -------
    HouseModel
    """
    return HouseModel(train, adapts=True)
