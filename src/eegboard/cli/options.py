"""Options that several commands share."""

import re
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from eegboard._utils.errors import InputError
from eegboard.datasets.data_config import DataConfig, format_flag

Datasets = Annotated[
    list[str] | None, Option("--dataset", help="A name from `list`, moabb:NAME, a directory or a Python file.")
]
Protocols = Annotated[
    list[str] | None, Option("--protocol", help="A name from `list`. Default: the dataset's usual ones.")
]
Methods = Annotated[list[str] | None, Option("--method", help="A name from `list`, braindecode:NAME or a file.")]
Subjects = Annotated[str | None, Option(help="Such as 1-8,15. Default: all.")]
Seeds = Annotated[str, Option(help="Such as 0,1,2 or 0-4.")]
Sets = Annotated[list[str] | None, Option("--set", metavar="[METHOD.]KEY=VALUE", help="Change a method's setting.")]
Jobs = Annotated[int | None, Option(min=1, help="Folds to run at once. Default: one for each core.")]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
Out = Annotated[Path, Option(help="The directory for results/, mlflow.db and site/.", file_okay=False)]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
Tune = Annotated[
    list[str] | None, Option(metavar="[METHOD.]KEY=LOW..HIGH[:log]", help="Search for a setting inside each fold.")
]
IterationCount = Annotated[int | None, Option("--n-iter", min=1, help="Candidates that --tune tries. Default: 20.")]

MAX_RANGE_LENGTH = 1000
DEFAULT_OUT = Path("eegboard-out")


def parse_seeds(text: str) -> list[int]:
    """Return the seeds that `--seeds` lists."""
    return parse_integers(text, "--seeds")


def parse_integers(text: str, flag: str) -> list[int]:
    """Return the integers of a list such as "0,2-4", which is the value of the option `flag`."""
    values: list[int] = []
    for item in filter(None, map(str.strip, text.split(","))):
        match = re.fullmatch(r"(\d+)(?: *[-–] *(\d+))?", item)
        if not match or not 0 <= int(match[2] or match[1]) - int(match[1]) < MAX_RANGE_LENGTH:
            values = []
            break
        values += range(int(match[1]), int(match[2] or match[1]) + 1)
    if not values:
        raise InputError(
            f"{flag} takes whole numbers such as 0,1,2 or 0-4 (at most {MAX_RANGE_LENGTH} in a range), got {text!r}."
        )
    return values


def parse_settings(pairs: list[str] | None, flag: str = "--set") -> dict[str, str]:
    """Return the KEY=VALUE `pairs` of the option `flag` as a dictionary. A key that is repeated is refused."""
    settings = {}
    for pair in pairs or ():
        key, separator, value = map(str.strip, pair.partition("="))
        if not separator:
            raise InputError(f"{flag} takes KEY=VALUE, got {pair!r}.")
        if key in settings:
            raise InputError(f"{flag} gives {key} twice. To run several values, use --grid {key}=A,B.")
        settings[key] = value
    return settings


def split_values(text: str) -> list[str]:
    """Split `text` at the commas that are not inside square brackets."""
    return [value.strip() for value in re.split(r",(?![^\[]*\])", text) if value.strip()]


def add_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the `data_options` parameter of `command` with one option for each field of `DataConfig`.

    The command then receives the options that the user set, as a dictionary by field name.
    """
    option_parameters = [
        _build_parameter(option.name, **option.metadata) for option in fields(DataConfig) if option.metadata
    ]

    @wraps(command)
    def call_command(**arguments: Any) -> None:
        values = {parameter.name: arguments.pop(parameter.name) for parameter in option_parameters}
        command(**arguments, data_options={name: value for name, value in values.items() if value is not None})

    parameters = [parameter for name, parameter in signature(command).parameters.items() if name != "data_options"]
    parameters += option_parameters
    call_command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    call_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call_command


def _build_parameter(name: str, cli_type: Any, metavar: str | None, help: str, **_: Any) -> Parameter:
    option = Option(format_flag(name), help=help, metavar=metavar)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[cli_type | None, option])
