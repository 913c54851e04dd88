"""The software and the hardware behind a result. Nothing here names the user or the machine."""

import platform
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path

# The distribution of each library that eegboard itself computes with, by import name.
LIBRARIES = {
    "numpy": "numpy",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
    "pyriemann": "pyriemann",
    "torch": "torch",
    "braindecode": "braindecode",
    "mne": "mne",
    "moabb": "moabb",
}


@cache
def get_library_versions() -> dict[str, str]:
    """Return the installed version of each of `LIBRARIES`, by distribution name."""
    return {name: version(name) for name in LIBRARIES.values()}


def get_package_versions(module_names: Iterable[str]) -> dict[str, str]:
    """Return the versions of `LIBRARIES`, and of the other installed distributions that provide `module_names`."""
    top_names = {name.partition(".")[0] for name in module_names}
    versions = dict(get_library_versions())
    for name in top_names - sys.stdlib_module_names - {"eegboard", *LIBRARIES}:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:  # the full search takes about a second
            versions |= {distribution: version(distribution) for distribution in _get_distributions().get(name, ())}
    return versions


@cache
def get_hardware_info(on_gpu: bool) -> dict[str, str]:
    """Return the model of this machine's CPU and, if `on_gpu`, of its GPU."""
    cpuinfo_path = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpuinfo_path.read_text()) if cpuinfo_path.exists() else None
    hardware = {"cpu": match[1] if match else platform.processor()}
    if on_gpu:
        import torch

        if torch.cuda.is_available():
            hardware["gpu"] = torch.cuda.get_device_name()
    return hardware


def get_environment_info(on_gpu: bool = False, machines: Sequence[Mapping[str, str]] = ()) -> dict[str, str]:
    """Return this machine's versions and hardware. The hardware of `machines`, which ran folds, takes precedence."""
    hardware = dict(get_hardware_info(on_gpu))
    for component in ("cpu", "gpu"):
        if models := sorted({machine[component] for machine in machines if component in machine}):
            hardware[component] = "; ".join(models)
    system = {"python": platform.python_version(), "system": f"{platform.system()} {platform.machine()}"}
    return system | hardware | {"eegboard": version("eegboard")} | get_library_versions()


@cache
def _get_distributions() -> Mapping[str, list[str]]:
    return packages_distributions()
