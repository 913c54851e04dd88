"""Calls into MOABB that do not modify MNE's configuration or go online for files that are present."""

import inspect
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from eegboard._utils.errors import InputError, build_unknown_name_error
from eegboard._utils.private_api import MNE_HOME_VARIABLE

ACCEPTED_LICENSES_VARIABLE = "EEGBOARD_ACCEPT_LICENSES"
CONFIG_VARIABLE_PREFIXES = ("MNE_DATA", "MOABB_")  # `mne.set_config` also writes its keys to `os.environ`


def create_moabb_source(class_name: str) -> Any:
    """Instantiate MOABB's dataset class `class_name`.

    A dataset's license is accepted only if the environment variable EEGBOARD_ACCEPT_LICENSES lists `class_name`.
    """
    with call_moabb(f"create {class_name}"):
        from moabb.datasets.utils import dataset_list

        classes = {cls.__name__: cls for cls in dataset_list if not cls.__name__.startswith("Fake")}
        if class_name not in classes:
            raise build_unknown_name_error("MOABB dataset", class_name, classes)
        dataset_class = classes[class_name]
        if "accept" not in inspect.signature(dataset_class).parameters:
            return dataset_class()
        accepted_names = os.environ.get(ACCEPTED_LICENSES_VARIABLE, "").replace(",", " ").split()
        return dataset_class(accept=class_name in accepted_names)


def fetch_data_paths(source: Any, subject: str) -> list[Path]:
    """Download the missing files of `subject`, and return the files and directories that MOABB reports for them."""
    class_name = type(source).__name__
    try:
        with call_moabb(f"fetch subject {subject} of {class_name}"):
            return _flatten_paths(source.data_path(int(subject)))
    except InputError as error:
        if getattr(source, "accept", True):
            raise
        raise InputError(
            f"{error} To accept the license of {class_name}, which MOABB's documentation links to, set the "
            f"environment variable {ACCEPTED_LICENSES_VARIABLE}={class_name}."
        ) from error


def read_moabb_sessions(source: Any, subject: str) -> dict[str, dict[str, Any]]:
    """Return the unprocessed `mne.io.Raw` objects of `subject`, by session and run."""
    with call_moabb(f"read subject {subject} of {type(source).__name__}"):
        from moabb.datasets.preprocessing import FixedPipeline

        # The default pipeline silently drops cues at either end of a run.
        return source.get_data([int(subject)], process_pipeline=FixedPipeline([]))[int(subject)]


@contextmanager
def call_moabb(action: str) -> Iterator[None]:
    """Configure MOABB for the enclosed call, and convert its exceptions to `InputError`.

    MOABB is configured only through the environment and MNE's configuration file, and it writes to both. The call
    therefore gets a temporary configuration file, with the user's data directories in the environment.

    Parameters
    ----------
    action : str
        Completes the error message "MOABB cannot ...".
    """
    import mne

    try:
        with tempfile.TemporaryDirectory() as config_directory, warnings.catch_warnings(), mne.use_log_level("error"):
            warnings.filterwarnings("ignore", module=r"(moabb|mne)(\.|$)")
            variables = _get_data_directory_variables()
            Path(variables["MNE_DATA"]).mkdir(parents=True, exist_ok=True)
            variables[MNE_HOME_VARIABLE] = config_directory
            variables["MOABB_DOWNLOAD_PROVIDER"] = "upstream"  # the default provider goes online for existing files
            with _override_environment(variables):
                yield
    except InputError:
        raise
    except Exception as error:  # each dataset's loader raises different exception types
        raise InputError(f"MOABB cannot {action}: {type(error).__name__}: {error}") from error


def _get_data_directory_variables() -> dict[str, str]:
    """Return MNE_DATA, and MNE's stored dataset directories that the environment does not override."""
    import mne

    stored_config = {} if os.environ.get("MNE_DATA") else mne.get_config(use_env=False)
    variables = {
        name: value for name, value in stored_config.items() if name.startswith("MNE_DATA") and name not in os.environ
    }
    root_directory = os.environ.get("MNE_DATA") or variables.get("MNE_DATA") or "~/mne_data"
    variables["MNE_DATA"] = str(Path(root_directory).expanduser())
    return variables


@contextmanager
def _override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set `variables`, then restore them and MOABB's configuration keys. Other variables are not touched."""
    original_environment = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        config_names = [name for name in os.environ if name.startswith(CONFIG_VARIABLE_PREFIXES)]
        for name in {*variables, *config_names}:
            if name in original_environment:
                os.environ[name] = original_environment[name]
            else:
                os.environ.pop(name, None)


def _flatten_paths(value: Any) -> list[Path]:
    """Return the paths in `value`, which is a path or a nested list or dict of paths."""
    if isinstance(value, str | os.PathLike):
        return [Path(value)]
    paths = []
    for element in value.values() if isinstance(value, dict) else value:
        paths += _flatten_paths(element)
    return paths
