"""Finds how to call a user's module by trying it on random input: its size arguments, input layout and logits."""

import copy
import logging
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from inspect import Parameter
from itertools import product
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor, nn

from eegboard._utils.errors import InputError, NotApplicable
from eegboard._utils.random_state import fork_global_generators
from eegboard.methods.adapters.module_wrapper import STANDARD_LAYOUT, AdaptedModule, LogitsKey, arrange_axes
from eegboard.methods.adapters.shape_arguments import AUTO, SIZE_NAMES, ConstructorArgument, substitute_sizes
from eegboard.methods.adapters.torch_module import InputLayout
from eegboard.methods.contract import Settings, TrainingSet, get_signature
from eegboard.methods.training.network import LONG_TRIAL_SAMPLES

# Two batch sizes, so that an axis whose length happens to equal one of them is not taken for the batch axis.
TRAINING_BATCH_SIZE = 3
EVALUATION_BATCH_SIZE = 2
MAX_LISTED_FAILURES = 4

logger = logging.getLogger(__name__)


class OutputShapeError(InputError):
    """A module runs, but its output holds no tensor of shape (batch, class)."""


@dataclass(frozen=True)
class ModuleInterface:
    """One way to build and call a module.

    Attributes
    ----------
    module : type or torch.nn.Module
        A class, which is constructed, or an instance, which is copied.
    sizes : mapping of str to float
        The task's `n_chans`, `n_outputs`, `n_times` and `sfreq` (Hz).
    arguments : mapping
        The other constructor arguments. A string such as "n_chans" stands for that size.
    layout : str
        An `InputLayout`.
    logits_key : int, str or None
        The element of the output that holds the logits, if the output is not a single tensor.
    is_standard : bool
        Whether the module maps (batch, channel, time) to (batch, class), and therefore needs no wrapper.
    """

    module: Any
    sizes: Mapping[str, Any]
    arguments: Mapping[str, Any]
    layout: str = STANDARD_LAYOUT
    logits_key: LogitsKey = None
    is_standard: bool = False

    def construct_module(self) -> nn.Module:
        """Return a new instance of the user's module."""
        if isinstance(self.module, nn.Module):
            return copy.deepcopy(self.module)
        accepted_names = get_signature(self.module).parameters
        keywords = {name: self.sizes[name] for name in SIZE_NAMES if name in accepted_names}
        keywords |= {name: substitute_sizes(value, self.sizes) for name, value in self.arguments.items()}
        return self.module(**keywords)

    def build_module(self) -> nn.Module:
        """Return a new module that maps (batch, channel, time) to logits (batch, class)."""
        module = self.construct_module()
        return module if self.is_standard else AdaptedModule(module, self.layout, self.logits_key)


@dataclass(frozen=True)
class _Match:
    """An interface that gives logits, and whether the module then rejects one channel or one sample fewer."""

    interface: ModuleInterface
    logits: Tensor
    constrains_shape: bool


def get_task_sizes(train: TrainingSet) -> dict[str, Any]:
    """Return the `n_chans`, `n_outputs`, `n_times` and `sfreq` (Hz) of `train`."""
    _, channel_count, sample_count = train.X.shape
    class_count = len(np.unique(train.y))
    return {"n_chans": channel_count, "n_outputs": class_count, "n_times": sample_count, "sfreq": train.sfreq}


@contextmanager
def isolate_trial_run() -> Iterator[None]:
    """Seed the global generators and ignore warnings in the block, so that it has no effect on the training."""
    with fork_global_generators(seed=0), warnings.catch_warnings(action="ignore"):
        yield


def find_module_interface(
    module: Any, arguments: Sequence[ConstructorArgument], settings: Settings, train: TrainingSet
) -> ModuleInterface:
    """Return the interface with which `module` gives logits for trials of the shape of `train`.

    A module that works with its defaults and with the contract's input and output is taken as it is.

    Parameters
    ----------
    module : type or torch.nn.Module
    arguments : sequence of ConstructorArgument
    settings : mapping
        The method's settings. Those that are "auto" or absent are found by trial.
    train : TrainingSet
        Provides the sizes and the device. No trial is read.

    Raises
    ------
    InputError
        If no interface fits, or if several do.
    NotApplicable
        If the module can be constructed only for longer trials.
    """
    values = {argument.name: settings.get(argument.setting.name, argument.setting.default) for argument in arguments}
    open_arguments = [argument for argument in arguments if argument.candidates and values[argument.name] == AUTO]
    fixed_values = {name: value for name, value in values.items() if value is not Parameter.empty}
    for argument in open_arguments:
        del fixed_values[argument.name]
    base_interface = ModuleInterface(module, get_task_sizes(train), fixed_values)
    layout, logits_key = settings.get("input_layout", AUTO), settings.get("logits", AUTO)
    if layout in (AUTO, STANDARD_LAYOUT) and logits_key == AUTO and _is_standard(base_interface, train.device):
        return replace(base_interface, is_standard=True)

    open_names = [argument.name for argument in open_arguments]
    matches: list[_Match] = []
    failures: list[tuple[ModuleInterface, Exception]] = []
    for candidates in product(*(argument.candidates for argument in open_arguments)):
        for candidate_layout in get_args(InputLayout) if layout == AUTO else [layout]:
            candidate_values = dict(zip(open_names, candidates, strict=True)) | fixed_values
            interface = replace(base_interface, arguments=candidate_values, layout=candidate_layout)
            try:
                matches += _try_interface(interface, logits_key, train.device)
            except Exception as error:  # a wrong shape may cause any exception
                traceback.clear_frames(error.__traceback__)  # frees the module
                failures.append((interface, error))
    if not matches:
        raise _explain_failures(failures, open_names)
    interface = _select_interface(matches, open_arguments)
    _log_interface(_get_module_name(interface), _format_choices(_get_choices(interface, open_arguments)))
    return interface


def _make_input(sizes: Mapping[str, Any], batch_size: int, device: str) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return torch.randn(batch_size, sizes["n_chans"], sizes["n_times"], generator=generator).to(device)


def _is_standard(interface: ModuleInterface, device: str) -> bool:
    try:
        with isolate_trial_run():
            module = interface.construct_module().to(device)
            outputs = _compute_outputs(module, interface, device)
    except Exception:
        return False
    class_count = interface.sizes["n_outputs"]
    expected_shapes = [(TRAINING_BATCH_SIZE, class_count), (EVALUATION_BATCH_SIZE, class_count)]
    return [output.shape if isinstance(output, Tensor) else None for output in outputs] == expected_shapes


def _compute_outputs(module: nn.Module, interface: ModuleInterface, device: str) -> tuple[Any, Any]:
    """Return the output in training mode and in evaluation mode."""
    X = arrange_axes(_make_input(interface.sizes, TRAINING_BATCH_SIZE, device), interface.layout)
    training_output = module.train()(X.clone())
    with torch.no_grad():
        return training_output, module.eval()(X[:EVALUATION_BATCH_SIZE])


def _try_interface(interface: ModuleInterface, logits_key: Any, device: str) -> list[_Match]:
    """Return a match for each element of the output that has the shape of logits. Raise an exception if none has."""
    with isolate_trial_run():
        module = interface.construct_module().to(device)
        training_output, evaluation_output = _compute_outputs(module, interface, device)
        class_count = interface.sizes["n_outputs"]
        keys = list(_get_elements(training_output if isinstance(evaluation_output, Tensor) else evaluation_output))
        logits_by_key = {}
        for key in keys if logits_key == AUTO or keys == [None] else [logits_key]:
            logits = _get_logits(evaluation_output, key, (EVALUATION_BATCH_SIZE, class_count))
            if logits is not None and _get_logits(training_output, key, (TRAINING_BATCH_SIZE, class_count)) is not None:
                logits_by_key[key] = logits
        if not logits_by_key:
            selection = "" if logits_key == AUTO else f" as its element logits={logits_key}"
            raise OutputShapeError(
                f"For a batch of {TRAINING_BATCH_SIZE} trials it returns {_describe_output(training_output)}. Expected "
                f"logits of shape {(TRAINING_BATCH_SIZE, class_count)}{selection}, with a column for each class. If an "
                "argument is the number of classes, add --set ARGUMENT=n_outputs."
            )
        X = _make_input(interface.sizes, EVALUATION_BATCH_SIZE, device)
        constrains_shape = not all(_accepts_input(module, part, interface.layout) for part in (X[:, 1:], X[..., 1:]))
    return [_Match(replace(interface, logits_key=key), value, constrains_shape) for key, value in logits_by_key.items()]


def _accepts_input(module: nn.Module, X: Tensor, layout: str) -> bool:
    try:
        with torch.no_grad():
            module(arrange_axes(X, layout))
    except Exception:
        return False
    return True


def _get_elements(output: Any) -> dict[Any, Any]:
    if isinstance(output, Mapping):
        return dict(output)
    return dict(enumerate(output)) if isinstance(output, tuple | list) else {None: output}


def _get_logits(output: Any, key: Any, expected_shape: tuple[int, int]) -> Tensor | None:
    element = output if isinstance(output, Tensor) else _get_elements(output).get(key)
    if not isinstance(element, Tensor) or element.ndim < 2 or not element.is_floating_point():
        return None
    shape = (len(element), *(length for length in element.shape[1:] if length != 1))
    return element.flatten(1) if shape == expected_shape else None


def _describe_output(output: Any) -> str:
    descriptions = [
        f"shape {tuple(element.shape)}" if isinstance(element, Tensor) else type(element).__name__
        for element in _get_elements(output).values()
    ]
    return " and ".join(descriptions) or "nothing"


def _select_interface(matches: list[_Match], open_arguments: Sequence[ConstructorArgument]) -> ModuleInterface:
    """Return the only reading of the module. Interfaces that compute the same logits are one reading."""
    # A kernel that spans all channels also slides along time. It belongs on the axis that it fills exactly.
    matches = [match for match in matches if match.constrains_shape] or matches
    standard_arguments = [match.interface.arguments for match in matches if match.interface.layout == STANDARD_LAYOUT]
    readings: list[_Match] = []
    for match in matches:
        if match.interface.layout != STANDARD_LAYOUT and match.interface.arguments in standard_arguments:
            continue
        if not any(torch.equal(match.logits, reading.logits) for reading in readings):
            readings.append(match)
    if len(readings) == 1:
        return readings[0].interface
    choices = [_get_choices(reading.interface, open_arguments) for reading in readings]
    differing_names = [name for name in choices[0] if any(other.get(name) != choices[0][name] for other in choices)]
    answers = [_format_choices({name: choice.get(name) for name in differing_names}, "--set ") for choice in choices]
    raise InputError(
        f"{_get_module_name(readings[0].interface)} gives logits in {len(readings)} ways, which may differ in their "
        f"scores. Choose one: {', or '.join(answers)}."
    )


def _get_choices(interface: ModuleInterface, open_arguments: Sequence[ConstructorArgument]) -> dict[str, Any]:
    """Return the settings that select `interface`."""
    choices = {argument.setting.name: interface.arguments[argument.name] for argument in open_arguments}
    choices["input_layout"] = interface.layout
    if interface.logits_key is not None:
        choices["logits"] = interface.logits_key
    return choices


def _format_choices(choices: Mapping[str, Any], prefix: str = "") -> str:
    return " ".join(
        f"{prefix}{name}={','.join(map(str, value)) if isinstance(value, tuple | list) else value}"
        for name, value in choices.items()
    )


def _get_module_name(interface: ModuleInterface) -> str:
    return getattr(interface.module, "__name__", type(interface.module).__name__)


@cache
def _log_interface(module_name: str, choices: str) -> None:
    logger.info("%s is called with %s.", module_name, choices)


def _explain_failures(failures: list[tuple[ModuleInterface, Exception]], open_names: Sequence[str]) -> Exception:
    """Return the exception that best explains why none of the interfaces in `failures` fits."""
    first_interface, first_error = failures[0]
    module_name, sizes = _get_module_name(first_interface), first_interface.sizes
    if isinstance(first_error, RuntimeError | ValueError) and not _can_construct(first_interface, sizes["n_times"]):  # noqa: SIM102
        if _can_construct(first_interface, max(2 * sizes["n_times"], LONG_TRIAL_SAMPLES)):
            return NotApplicable(f"Trials of {sizes['n_times']} samples are too short for this network.")
    # An exception of another type than a wrong shape causes is a fault in the module, and keeps its traceback.
    for _, error in failures:
        if not isinstance(error, RuntimeError | ValueError | IndexError | AssertionError | TypeError):
            return error
    for _, error in failures:
        if isinstance(error, OutputShapeError):
            return InputError(f"{module_name} gives no logits. {error}")
    if len({repr(error) for _, error in failures}) == 1:
        return first_error
    lines = []
    for interface, error in failures[:MAX_LISTED_FAILURES]:
        choices = {name: interface.arguments[name] for name in open_names} | {"input_layout": interface.layout}
        lines.append(f"  {_format_choices(choices)}: {_describe_error(error, interface)}")
    return InputError(
        f"{module_name} fails on trials of {sizes['n_chans']} channels and {sizes['n_times']} samples in each of the "
        f"{len(failures)} ways that were tried, such as:\n" + "\n".join(lines) + "\nIf an argument is a size of the "
        "task, add --set ARGUMENT=n_chans, n_times or n_outputs. For a full traceback, add --set input_layout=LAYOUT."
    )


def _can_construct(interface: ModuleInterface, sample_count: int) -> bool:
    try:
        with isolate_trial_run():
            replace(interface, sizes={**interface.sizes, "n_times": sample_count}).construct_module()
    except Exception:
        return False
    return True


def _describe_error(error: Exception, interface: ModuleInterface) -> str:
    module_type = interface.module if isinstance(interface.module, type) else type(interface.module)
    location = ""
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__") == module_type.__module__:
            location = f" ({Path(frame.f_code.co_filename).name}, line {line_number})"
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}{location}"
