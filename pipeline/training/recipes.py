"""Recipes: TOML files that fill a model's frozen dataclass of settings.

A table fills a nested dataclass, and `base = "NAME"` starts from a built-in recipe. Checkpoints store their
recipe, so a setting added later needs a default that keeps the earlier behaviour.
"""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from math import inf
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from ovpipe.arguments import as_list, user_path
from ovpipe.errors import InputError

RECIPES = Path(__file__).parents[2] / "manifests" / "recipes"

Recipe = TypeVar("Recipe")


@dataclass(frozen=True)
class Schedule:
    """The `[schedule]` table of every recipe."""

    steps: int = 1000
    batch_size: int = 16
    learning_rate: float = 1e-4
    weight_decay: float = 0.0
    warmup_steps: int = 0
    decay: Literal["none", "cosine"] = "none"
    clip_norm: float = 0.0
    """The largest gradient norm. Zero leaves gradients alone."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` is bfloat16 on a GPU that has it, and float32 elsewhere."""
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "steps", "batch_size", "learning_rate")


def require_positive(settings: object, *names: str) -> None:
    for name in names:
        if getattr(settings, name) <= 0:
            raise InputError(f"The setting {name} must be above zero, not {getattr(settings, name)}.")


def load_recipe(kind: type[Recipe], model: str, name: str, changes: Sequence[str] = ()) -> Recipe:
    """Read a built-in recipe of `model`, or a TOML file, then apply changes such as `schedule.steps=10`."""
    table = _read_table(model, name)
    for change in as_list(changes):
        table = _merge(table, _parse_change(change))
    return build_recipe(kind, table)


def build_recipe(kind: type[Recipe], table: Mapping[str, Any]) -> Recipe:
    """The inverse of `dataclasses.asdict`. It checks every name and type, and refuses negative numbers."""
    _check_settings(kind, table)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"A setting is wrong: {str(error).replace('$.', '')}.") from error


def _check_settings(kind: type, table: Mapping[str, Any], prefix: str = "") -> None:
    """What msgspec lets pass in a dataclass, or reports without naming the choices."""
    types = get_type_hints(kind)
    for name, value in table.items():
        if name not in types:
            known = ", ".join(prefix + known for known in types)
            raise InputError(f"There is no setting {prefix}{name}. Choose from: {known}.")
        if isinstance(value, Mapping) and is_dataclass(types[name]):
            _check_settings(types[name], value, f"{prefix}{name}.")
        if get_origin(types[name]) is Literal and value not in get_args(types[name]):
            choices = ", ".join(get_args(types[name]))
            raise InputError(f"The setting {prefix}{name} must be one of {choices}, not {value!r}.")
        for number in value if isinstance(value, list) else [value]:
            if isinstance(number, int | float) and not 0 <= number < inf:
                raise InputError(f"The setting {prefix}{name} must be zero or more, not {number}.")


def _read_table(model: str, name: str) -> dict[str, Any]:
    built_in = {file.stem: file for file in (RECIPES / model).glob("*.toml")}
    choices = ", ".join(sorted(built_in))
    file = built_in.get(name, user_path(name))
    if not file.is_file():
        raise InputError(f"There is no {model} recipe {name!r}. Give a TOML file, or one of: {choices}.")
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the recipe {name} as UTF-8 TOML: {error}") from error
    base = table.pop("base", None)
    if base is None:
        return table
    if str(base) not in built_in:
        raise InputError(f"The recipe {name} has base = {base!r}. Choose from: {choices}.")
    return _merge(_read_table(model, base), table)


def _parse_change(change: str) -> dict[str, Any]:
    path, equals, text = change.partition("=")
    if not equals:
        raise InputError(f"Write a setting as NAME=VALUE, such as schedule.steps=100, not {change!r}.")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip()  # A shell removes the quotes around text.
    for key in reversed(path.split(".")):
        value = {key.strip(): value}
    return value


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged
