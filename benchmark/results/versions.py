"""Declared versions, which decide whether a stored result is out of date."""

from eegboard.benchmark.protocols import PROTOCOLS
from eegboard.benchmark.results.result import Result
from eegboard.datasets.preprocessing.version import PREPROCESSING_VERSION
from eegboard.datasets.registry import DATASETS
from eegboard.methods.registry import get_builtin_methods
from eegboard.methods.training.version import TRAINER_VERSION


def find_outdated_components(result: Result) -> list[str]:
    """Return the keys of `result.versions` whose version is higher in the installed eegboard.

    Parameters
    ----------
    result : Result
        A stored result. The versions of a user's dataset, protocol or method are unknown here, and are not compared.

    Returns
    -------
    list of str
        A subset of "dataset", "preprocessing", "protocol", "method" and "trainer"; empty if the result is up to date.
    """
    current_versions = {"preprocessing": PREPROCESSING_VERSION, "trainer": TRAINER_VERSION}
    if dataset := DATASETS.get(result.task.origin):
        current_versions["dataset"] = dataset.version
    if protocol := PROTOCOLS.get(result.task.protocol):
        current_versions["protocol"] = protocol.version
    if method := get_builtin_methods().get(result.method.origin):
        current_versions["method"] = method.version
    return [name for name, version in result.versions.items() if current_versions.get(name, version) > version]
