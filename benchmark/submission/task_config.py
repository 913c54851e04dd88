"""The description of a task in a TOML file, which `suite.toml` and `board.toml` share."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from eegboard._utils.errors import InputError
from eegboard.datasets.data_config import DataConfig, get_option_names


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _flatten_settings(settings: Any) -> Any:
    """Return `{"METHOD.KEY": value}` for each table `{"METHOD": {"KEY": value}}`, which is how TOML parses it."""
    if not isinstance(settings, dict):
        return settings
    flat_settings: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            flat_settings |= {f"{name}.{key}": nested_value for key, nested_value in value.items()}
        else:
            flat_settings[name] = value
    return flat_settings


def _wrap_subject_in_list(subjects: Any) -> Any:
    return [subjects] if isinstance(subjects, int) else subjects


NameList = Annotated[list[str], BeforeValidator(_wrap_in_list)]
CountList = Annotated[list[Annotated[int, Field(ge=0)]], BeforeValidator(_wrap_in_list)]
MethodSettings = Annotated[dict[str, Any], BeforeValidator(_flatten_settings)]


class TomlTable(BaseModel):
    """Base class of the tables of a configuration file. An unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class TaskConfig(TomlTable):
    """The keys that select data and protocols. They are named after the options of `eegboard run`.

    Attributes
    ----------
    dataset : list of str
        Names or paths.
    protocol : list of str
        Empty for the default protocols of each dataset.
    subjects : str or list or None
        None for all subjects.
    shots : list of int or None
        The numbers of calibration trials for each class. None for the protocol's default.
    data_options : dict
        The keys of the table that are fields of `DataConfig`, such as `classes` and `window`.
    """

    dataset: NameList = Field(min_length=1)
    protocol: NameList = []
    subjects: Annotated[str | list[str | int] | None, BeforeValidator(_wrap_subject_in_list)] = None
    shots: CountList | None = None
    data_options: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _collect_data_options(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        values = {key.replace("-", "_"): value for key, value in table.items()}
        data_options = dict(values.pop("data_options", {}))
        data_options |= {name: values.pop(name) for name in get_option_names() if name in values}
        try:
            DataConfig(**data_options)
        except TypeError as error:
            raise ValueError(f"a value in {data_options} has the wrong type") from error
        return values | {"data_options": data_options}


def read_toml_file[TableType: TomlTable](table_type: type[TableType], path: Path) -> TableType:
    """Read and validate a configuration file.

    Parameters
    ----------
    table_type : type
        The model of the file's top-level table.
    path : Path
        A TOML file in UTF-8, with or without a byte order mark.

    Returns
    -------
    TomlTable
        An instance of `table_type`.

    Raises
    ------
    InputError
        If the file is not valid TOML, or a key is missing, unknown or invalid.
    """
    try:
        return table_type.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        detail = error.errors()[0]
        location = ".".join(map(str, detail["loc"][:3]))
        message = detail["msg"].removeprefix("Value error, ").rstrip(".")
        raise InputError(f"{path}: {location}: {message}." if location else f"{path}: {message}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from None
