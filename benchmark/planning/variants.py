"""Expansion of grids and search ranges to each method's sets of settings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from eegboard._utils.errors import InputError
from eegboard.benchmark.fitting.search import SearchRange
from eegboard.methods.contract import Method, Settings
from eegboard.methods.settings import resolve_settings

MAX_GRID_SIZE = 1000


def add_search_ranges(settings: Settings, tune: Mapping[str, Any], iteration_count: int | None) -> dict[str, Any]:
    """Return `settings` with a `SearchRange` of `iteration_count` candidates for each entry of `tune`."""
    _check_distinct_keys(settings, tune)
    if iteration_count is not None and not tune:
        raise InputError("--n-iter is for --tune, and no setting is tuned.")
    combined_settings = dict(settings)
    for key, value in tune.items():
        text = value
        if isinstance(value, tuple | list) and len(value) in (2, 3):
            text = ":".join([f"{value[0]}..{value[1]}", *map(str, value[2:])])
        if (search_range := SearchRange.parse_text(str(text))) is None:
            raise InputError(f"--tune takes KEY=LOW..HIGH or KEY=LOW..HIGH:log, got {key}={value}.")
        if iteration_count is not None:
            search_range = replace(search_range, iteration_count=iteration_count)
        combined_settings[key] = search_range
    return combined_settings


def expand_grid(
    methods: Sequence[Method], settings: Settings, grid: Mapping[str, Sequence[Any]]
) -> list[tuple[Method, dict[str, Any]]]:
    """Return each method with its complete settings, for each combination of the values in `grid` that apply to it."""
    _check_distinct_keys(settings, grid)
    for key, values in grid.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise InputError(f"The grid needs a list of values for {key}, got {values!r}.")
    if (size := math.prod(map(len, grid.values()))) > MAX_GRID_SIZE:
        raise InputError(f"The grid has {size} combinations, and the limit is {MAX_GRID_SIZE}. Use --tune.")
    variants: dict[tuple[int, str], tuple[Method, dict[str, Any]]] = {}
    for combination in product(*(enumerate(values) for values in grid.values())):
        grid_values = {key: value for key, (_, value) in zip(grid, combination, strict=True)}
        resolved_settings = resolve_search_settings(methods, {**settings, **grid_values})
        for index, (method, method_settings) in enumerate(zip(methods, resolved_settings, strict=True)):
            positions = [
                position
                for key, (position, _) in zip(grid, combination, strict=True)
                if key.removeprefix(f"{method.name}.") in method.parameters
            ]
            variants.setdefault((index, str(positions)), (method, method_settings))
    return [variants[key] for key in sorted(variants, key=lambda key: key[0])]


def resolve_search_settings(methods: Sequence[Method], overrides: Settings) -> list[dict[str, Any]]:
    """Like `resolve_settings`, but a value may be a `SearchRange` or its text. Both of its bounds are validated."""
    ranges = {}
    for key, value in overrides.items():
        search_range = SearchRange.parse_text(value) if isinstance(value, str) else value
        if isinstance(search_range, SearchRange):
            ranges[key] = search_range
    low_settings = resolve_settings(methods, {**overrides, **{key: item.low for key, item in ranges.items()}})
    high_settings = resolve_settings(methods, {**overrides, **{key: item.high for key, item in ranges.items()}})
    for method, values, high_values in zip(methods, low_settings, high_settings, strict=True):
        for name in values:
            key = f"{method.name}.{name}" if f"{method.name}.{name}" in overrides else name
            if key in ranges:
                is_fractional = isinstance(ranges[key].low, float) or isinstance(ranges[key].high, float)
                if is_fractional and isinstance(values[name], int) and isinstance(high_values[name], int):
                    values[name] = replace(ranges[key], low=values[name], high=high_values[name])
                else:
                    values[name] = ranges[key]
    return low_settings


def _check_distinct_keys(first: Mapping[str, Any], second: Mapping[str, Any]) -> None:
    if repeated_keys := sorted(first.keys() & second.keys()):
        raise InputError(f"The setting {repeated_keys[0]} is given twice. Give it to one of --set, --grid and --tune.")
