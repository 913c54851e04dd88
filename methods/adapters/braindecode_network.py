"""One of braindecode's networks as a method on the shared trainer, trained from random weights."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from eegboard._utils.errors import NotApplicable, build_unknown_name_error
from eegboard.methods.adapters.shape_arguments import ConstructorArgument, list_constructor_arguments
from eegboard.methods.adapters.signatures import bind_fit_function
from eegboard.methods.adapters.torch_module import list_trainer_settings, select_trainer_settings
from eegboard.methods.contract import InputSpec, Method, Model, Settings, TrainingSet

TASK_ARGUMENTS = ("chs_info", "input_window_seconds")  # the task determines these
PATCH_NETWORKS = ("CBraMod", "LUNA", "Labram")  # these need a whole number of patches of `patch_size` samples
UNSUPPORTED_REASONS = {
    "DANCE": "It detects events within a recording, and needs a label for each time step",
    "EMG2QwertyNet": "It decodes keystroke sequences from wrist EMG, and needs a sequence of labels for each trial",
    "MetaNeuromotorHand": "It decodes handwriting from wrist EMG, and needs a sequence of labels for each trial",
    "NeuroPose": "It estimates hand poses from wrist EMG, and needs joint angles for each time step",
    "SensingDynamics": "It estimates hand poses from wrist EMG, and needs joint angles for each time step",
    "VEMG2Pose": "It estimates hand poses from wrist EMG, and needs joint angles for each time step",
    "SignalJEPA": "It is an encoder, and needs a classification head: use braindecode:SignalJEPA_Contextual",
}


def build_braindecode_method(name: str) -> Method:
    """Return the method `braindecode:NAME`, whose settings are the trainer's and the arguments of the network."""
    from braindecode.models.util import models_dict

    if name not in models_dict:
        raise build_unknown_name_error("braindecode network", name, models_dict)
    settings = list_trainer_settings()
    reserved_names = ["train", *(setting.name for setting in settings)]
    arguments = list_constructor_arguments(models_dict[name], reserved_names, infer_sizes=False)
    arguments = [argument for argument in arguments if argument.name not in TASK_ARGUMENTS]
    settings += [argument.setting for argument in arguments]
    return Method(
        bind_fit_function(_fit_braindecode_network, (name, arguments), settings),
        f"braindecode:{name}",
        precheck=partial(_check_task, name),
        description=f"braindecode's {name} with its default layers",
        origin=f"braindecode:{name}",
    )


def _check_task(name: str, input_spec: InputSpec, settings: Settings) -> str | None:
    if name in UNSUPPORTED_REASONS:
        raise NotApplicable(f"braindecode's {name} does not classify trials. {UNSUPPORTED_REASONS[name]}.")
    if name not in PATCH_NETWORKS:
        return None
    sample_count = _get_patched_length(name, input_spec.n_times, settings["patch_size"])
    return (
        f"uses the first {sample_count} of {input_spec.n_times} samples" if sample_count < input_spec.n_times else None
    )


def _get_patched_length(name: str, sample_count: int, patch_size: int) -> int:
    if not 0 < patch_size <= sample_count:
        raise NotApplicable(
            f"braindecode's {name} needs trials of patch_size={patch_size} samples, got {sample_count}."
        )
    return sample_count - sample_count % patch_size


def _fit_braindecode_network(
    name: str, arguments: Sequence[ConstructorArgument], train: TrainingSet, /, **settings: Any
) -> Model:
    import mne
    import torch
    from braindecode.models.util import models_dict

    from eegboard.methods.adapters.module_interface import ModuleInterface, get_task_sizes, isolate_trial_run
    from eegboard.methods.adapters.module_wrapper import AdaptedModule
    from eegboard.methods.training.network import fit_network

    info = mne.create_info(list(train.channels), train.sfreq, "eeg")
    info.set_montage("colin27_1005", on_missing="ignore", verbose="error")  # some networks use electrode positions
    values = {argument.name: settings.get(argument.setting.name, argument.default) for argument in arguments}
    sizes = get_task_sizes(train)
    if name in PATCH_NETWORKS:
        sizes["n_times"] = _get_patched_length(name, sizes["n_times"], values["patch_size"])
    interface = ModuleInterface(models_dict[name], sizes, values | {"chs_info": info["chs"]})

    def build_module() -> torch.nn.Module:
        module = interface.construct_module()
        if name not in PATCH_NETWORKS:
            return module
        forward_keywords: dict[str, Any] = {"ch_names": list(train.channels)} if name == "Labram" else {}
        return AdaptedModule(module, sample_count=sizes["n_times"], **forward_keywords)

    try:
        with isolate_trial_run(), torch.no_grad():
            build_module()(torch.randn(2, *train.X.shape[1:]))
    except Exception as error:  # the networks reject a task with many types of exception
        raise NotApplicable(
            f"braindecode's {name} cannot run on {len(train.channels)} channels and {train.X.shape[2]} samples at "
            f"{train.sfreq:g} Hz: {error} {_suggest_remedy(name, error)}"
        ) from error
    return fit_network(build_module, train, **select_trainer_settings(settings))


def _suggest_remedy(name: str, error: Exception) -> str:
    if name == "AttnSleep":
        return "It takes a single channel: select one with --pick-channels, and change its arguments with --set."
    if name == "BENDR":
        return "To use that class, pass it to `fit_network` in a method's file."
    if isinstance(error, RuntimeError) and "size" in str(error):
        return "It may need longer trials or more channels. Its arguments can be changed with --set."
    return "Its arguments can be changed with --set."
