"""Conversion of `--set` values to the types of a method's settings."""

from typing import Literal

import pytest

from eegboard import InputError, method
from eegboard.methods.settings import resolve_settings


@method
def example(
    train,
    count=3,
    rate=0.5,
    enabled=False,
    label="a",
    channels=("Cz",),
    widths=[8, 16],  # noqa: B006
    bands=((4, 8), (8, 12)),
    optional=None,
    band: tuple[float, float] = (8, 30),
    names: list[str] | None = None,
    size: Literal["auto"] | int = "auto",
):
    pass


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("count", "4", 4),
        ("count", 4, 4),
        ("rate", "1", 1.0),
        ("rate", ".25", 0.25),
        ("rate", "1e-3", 0.001),
        ("enabled", "True", True),
        ("label", "1,2", "1,2"),
        ("channels", "C3,C4", ("C3", "C4")),
        ("channels", "[C3, C4]", ("C3", "C4")),
        ("channels", '["C3", "C4"]', ("C3", "C4")),
        ("channels", "C3", ("C3",)),
        ("channels", "1,2", ("1", "2")),
        ("widths", "4,8", [4, 8]),
        ("widths", "4", [4]),
        ("widths", 4, [4]),
        ("bands", [[4, 8], [8, 12]], ((4, 8), (8, 12))),
        ("bands", "(1,4),(4,8)", ((1, 4), (4, 8))),
        ("optional", "C3,C4", ["C3", "C4"]),
        ("optional", '"C3,C4"', "C3,C4"),
        ("optional", "None", None),
        ("optional", "1_2", "1_2"),
        ("band", "4,40", (4.0, 40.0)),
        ("names", "C3, C4", ["C3", "C4"]),
        ("names", "1,2", ["1", "2"]),
        ("names", "null", None),
        ("size", "7", 7),
    ],
)
def test_value_is_converted_to_type_of_setting(name, value, expected):
    (settings,) = resolve_settings([example], {name: value})
    assert repr(settings[name]) == repr(expected)


@pytest.mark.parametrize(
    ("name", "value"),
    [("count", "many"), ("count", "1,2"), ("rate", "nan"), ("rate", ""), ("band", "4"), ("band", "a,b"), ("size", "x")],
)
def test_value_of_wrong_type_is_refused(name, value):
    with pytest.raises(InputError, match=f"example: {name}={value} is refused"):
        resolve_settings([example], {name: value})
