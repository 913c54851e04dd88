"""The arguments of a network's constructor: those that take a size of the task, and those that are settings."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, Literal

from eegboard.methods.adapters.signatures import build_setting, is_plain_value
from eegboard.methods.contract import get_signature
from eegboard.methods.settings import get_expected_type

AUTO = "auto"
SIZE_NAMES = ("n_chans", "n_outputs", "n_times", "sfreq")  # an argument of one of these names always gets that size
SizeName = Literal["n_chans", "n_outputs", "n_times", "sfreq", "n_chans*n_times"]
ShapeValue = Literal["auto"] | SizeName | int | float | tuple[SizeName | int, ...] | None

# Argument names are compared in lower case and without underscores.
COUNT_PATTERNS = ("n{}", "num{}", "nb{}", "numberof{}", "{}num", "{}count")
COUNTED_NOUNS = {
    "n_chans": ("ch", "chan", "chans", "channel", "channels", "electrode", "electrodes", "eegchannels"),
    "n_outputs": ("class", "classes", "cls", "labels", "outputs"),
    "n_times": ("time", "times", "sample", "samples", "timepoints", "timesteps", "points"),
}
OTHER_ALIASES = {
    "n_chans": ("chans", "electrodes", "eegchannels", "eegchans"),
    "n_outputs": ("classes",),
    "n_times": ("samples", "timepoints", "timesteps", "chunksize", "inputwindowsamples", "inputtimelength"),
    "sfreq": ("fs", "srate", "samplerate", "samplingrate", "samplingfreq", "samplingfrequency"),
}
SIZE_BY_ALIAS = {
    pattern.format(noun): size for size, nouns in COUNTED_NOUNS.items() for noun in nouns for pattern in COUNT_PATTERNS
} | {alias: size for size, aliases in OTHER_ALIASES.items() for alias in aliases}
INPUT_SIZES = ("n_chans", "n_times", "n_chans*n_times", ("n_chans", "n_times"), (1, "n_chans", "n_times"))
# Papers use these names for several things, the width of a hidden layer among them.
CANDIDATES_BY_AMBIGUOUS_NAME: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("inputsize", "inputshape", "inputdim", "insize", "indim", "infeatures"), INPUT_SIZES),
    **dict.fromkeys(("inchannels", "inchannel", "inchans", "inputchannels"), ("n_chans", 1)),
    **dict.fromkeys(("channels", "channel"), ("n_chans",)),
    **dict.fromkeys(("outputsize", "outputdim", "outdim", "outfeatures"), ("n_outputs",)),
    **dict.fromkeys(("seqlen", "seqlength", "sequencelength", "inputlength", "signallength"), ("n_times",)),
}


@dataclass(frozen=True)
class ConstructorArgument:
    """An argument of a network's constructor that is a setting of its method.

    Attributes
    ----------
    name : str
        The name in the constructor.
    setting : inspect.Parameter
        The setting. Its name has the prefix `module__` if the trainer has a setting named `name`.
    default : object
        The constructor's default, or `Parameter.empty`.
    candidates : tuple
        The values to try if the setting is "auto". It is empty unless `name` suggests a size of the task.
    """

    name: str
    setting: Parameter
    default: Any
    candidates: tuple[Any, ...] = ()


def list_constructor_arguments(
    module_type: Callable[..., Any], reserved_names: Collection[str], infer_sizes: bool = True
) -> list[ConstructorArgument]:
    """Return the arguments of `module_type` that can be set: those with no default, a plain one, or a class.

    Parameters
    ----------
    module_type : type
    reserved_names : collection of str
        The names of the method's other settings.
    infer_sizes : bool
        Whether names other than `SIZE_NAMES` may take a size of the task.
    """
    signature_parameters = get_signature(module_type).parameters
    parameters = [
        parameter
        for parameter in signature_parameters.values()
        if parameter.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
        and parameter.name not in SIZE_NAMES
        and (is_plain_value(parameter.default) or isinstance(parameter.default, type))  # `Parameter.empty` is a class
    ]
    claim_counts = Counter(filter(None, map(_get_aliased_size, parameters)))
    claim_counts.update(name for name in SIZE_NAMES if name in signature_parameters)
    arguments = []
    for parameter in parameters:
        setting_name = f"module__{parameter.name}" if parameter.name in reserved_names else parameter.name
        candidates = _list_candidates(parameter, claim_counts) if infer_sizes else ()
        if candidates:
            setting = build_setting(setting_name, AUTO, ShapeValue)
        else:
            setting = build_setting(setting_name, parameter.default, _get_setting_type(parameter))
        arguments.append(ConstructorArgument(parameter.name, setting, parameter.default, candidates))
    return arguments


def takes_class_count(module_type: Callable[..., Any]) -> bool:
    """Return whether the constructor of `module_type` has an argument that is named like the number of classes."""
    return "n_outputs" in map(_get_aliased_size, get_signature(module_type).parameters.values())


def substitute_sizes(value: Any, sizes: Mapping[str, float]) -> Any:
    """Return `value` with each name of a size, such as "n_chans", replaced by its number in `sizes`."""
    if type(value) in (list, tuple):
        return type(value)(substitute_sizes(item, sizes) for item in value)
    if not isinstance(value, str):
        return value
    if value == "n_chans*n_times":
        return sizes["n_chans"] * sizes["n_times"]
    if value in sizes:  # networks compute kernel lengths from the rate, and those must be integers
        return int(sizes[value]) if float(sizes[value]).is_integer() else sizes[value]
    return value


def _normalize_name(name: str) -> str:
    return name.lower().replace("_", "")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _get_aliased_size(parameter: Parameter) -> str | None:
    if parameter.default is parameter.empty or parameter.default is None or _is_number(parameter.default):
        return SIZE_BY_ALIAS.get(_normalize_name(parameter.name))
    return None


def _list_candidates(parameter: Parameter, claim_counts: Mapping[str, int]) -> tuple[Any, ...]:
    """Return the values that `parameter` may stand for. `claim_counts` is the number of arguments named for a size."""
    default = parameter.default
    has_default = default is not parameter.empty and default is not None
    if size := _get_aliased_size(parameter):
        return (size, default) if has_default and claim_counts[size] > 1 else (size,)
    candidates = CANDIDATES_BY_AMBIGUOUS_NAME.get(_normalize_name(parameter.name), ())
    if not has_default:
        return candidates
    if isinstance(default, list | tuple):
        sizes: list[Any] = [shape for shape in candidates if isinstance(shape, tuple) and len(shape) == len(default)]
    elif _is_number(default) and default != 1:  # 1 is a number of feature maps
        sizes = [name for name in candidates if isinstance(name, str) and not claim_counts[name]]
    else:
        sizes = []
    return (*sizes, default) if sizes else ()


def _get_setting_type(parameter: Parameter) -> Any:
    if parameter.default is not parameter.empty and isinstance(parameter.default, type):
        return type
    expected_type = get_expected_type(parameter)
    if expected_type in (int, float, int | float):
        return expected_type | SizeName
    return expected_type
