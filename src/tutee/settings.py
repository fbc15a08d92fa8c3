"""Typed, frozen settings. One field supplies the flag, its help, the config key and the run's record."""

import ast
import dataclasses
import functools
import inspect
import math
import os
import re
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, dataclass_transform

import msgspec

from tutee.errors import InputError, unknown

T = TypeVar("T")


def setting(
    default: T,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    above: float | None = None,
    path: bool = False,
    alias: str | Sequence[str] = (),
    code: bool = False,
    yields: bool = False,
) -> T:
    """Declare a field with its help line and limits: ``low <= value <= high`` and ``value > above``.

    With ``path``, a value that names a file or folder is made absolute, and a sweep sends it to other machines.
    An ``alias``, or several, is another name for the flag, the config key and ``train``'s keyword.
    With ``code``, the value names code to import, and so is never taken from a run's folder.
    A method's setting that ``yields`` leaves its name to a task's setting of the same name.
    """
    aliases = tuple(filter(None, [alias] if isinstance(alias, str) else alias))
    metadata = {"help": help, "low": low, "high": high, "above": above, "path": path, "aliases": aliases}
    metadata |= {"code": code, "yields": yields}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Declared:
    """One setting, as its class declares it."""

    name: str
    type: Any
    default: Any
    help: str = ""
    low: float | None = None
    high: float | None = None
    above: float | None = None
    path: bool = False
    aliases: tuple[str, ...] = ()
    code: bool = False
    yields: bool = False

    @property
    def flag(self) -> str:
        return as_flag(self.name)

    @property
    def alternatives(self) -> tuple[Any, ...]:
        """The members of a union type, or else the type alone."""
        is_union = typing.get_origin(self.type) in (typing.Union, type(int | str))
        return typing.get_args(self.type) if is_union else (self.type,)

    @property
    def is_table(self) -> bool:
        return any(typing.get_origin(kind) is dict for kind in self.alternatives)

    @property
    def choices(self) -> list[str]:
        literals = [kind for kind in self.alternatives if typing.get_origin(kind) is Literal]
        return [str(choice) for kind in literals for choice in typing.get_args(kind)]

    def convert(self, value: Any) -> Any:
        """Check a value from Python, TOML or the command line, and give it the declared type."""
        if self.path:
            value = _absolute(value)
        if self.type is Any:
            return value
        try:
            converted = msgspec.convert(self._plain(value), self.type, strict=False)
        except msgspec.ValidationError as error:
            expected = f"Choose from: {', '.join(self.choices)}" if self.choices else error
            raise InputError(f"{self.name} cannot be {value!r}. {expected}.") from None
        for number in converted if isinstance(converted, tuple) else [converted]:
            if isinstance(number, int | float):
                self._check_range(number)
        return converted

    def _plain(self, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        if value == "none" and type(None) in self.alternatives and value not in self.choices:
            return None
        if not isinstance(value, str) or str in self.alternatives or value in self.choices:
            return value
        if self.is_table:
            return _keywords(self.name, value)
        if any(typing.get_origin(kind) is tuple for kind in self.alternatives):
            return [_number(part) for part in value.strip("[]() ").replace(",", " ").split()]
        return _number(value)

    def _check_range(self, number: float) -> None:
        for broken, rule in (
            (not math.isfinite(number), "finite"),
            (self.low is not None and number < self.low, f"at least {self.low}"),
            (self.above is not None and number <= self.above, f"above {self.above}"),
            (self.high is not None and number > self.high, f"at most {self.high}"),
        ):
            if broken:
                raise InputError(f"{self.name} must be {rule}, not {number}.")


def as_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _keywords(name: str, text: str) -> dict[str, Any]:
    """Read ``a=1,b=[2,3],c=text``. A value is a Python literal, true, false or none, and otherwise text."""
    pairs: dict[str, Any] = {}
    # Only a comma before the next KEY= separates, so that lists may hold commas.
    for pair in filter(None, re.split(r",\s*(?=[A-Za-z_]\w*\s*=)", text.strip().removesuffix(","))):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or not key.isidentifier() or key in pairs:
            raise InputError(f"Write {name} as KEY=VALUE,KEY=VALUE, with each key once, unlike {text!r}.")
        try:
            pairs[key] = ast.literal_eval(value.capitalize() if value.lower() in ("true", "false", "none") else value)
        except (ValueError, SyntaxError):
            pairs[key] = value
    return pairs


def _absolute(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_absolute, value))
    if isinstance(value, str | os.PathLike) and os.fspath(value) and Path(value).expanduser().exists():
        return str(Path(value).expanduser().resolve())
    return value


def _number(text: str) -> Any:
    """Read numbers as Python does, so that ``.5`` and ``1_000`` are understood."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Settings:
    """A frozen dataclass that checks its values. Subclasses need no decorator.

    Each annotated attribute is a setting, unless it is a ``ClassVar`` or its name begins with ``_``.
    A subclass changes an inherited default by assigning to the name.
    """

    def __init_subclass__(cls) -> None:
        annotations = dict(inspect.get_annotations(cls))
        inherited: Any = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        for field in inherited:
            if field.name in vars(cls) and not isinstance(vars(cls)[field.name], dataclasses.Field):
                annotations.setdefault(field.name, field.type)
                changed = dataclasses.field(default=vars(cls)[field.name], metadata=field.metadata)
                setattr(cls, field.name, changed)
        cls.__annotations__ = annotations
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    def __post_init__(self) -> None:
        for name, one in declared(type(self)).items():
            object.__setattr__(self, name, one.convert(getattr(self, name)))
        self.check()

    def check(self) -> None:
        """Raise :class:`InputError` for values that are wrong together."""

    def values(self) -> dict[str, Any]:
        """Every setting by name."""
        return {name: getattr(self, name) for name in declared(type(self))}

    def replace(self, changes: Mapping[str, Any]) -> Self:
        """A copy with some settings changed."""
        for name in changes.keys() - declared(type(self)).keys():
            raise unknown("setting", name, declared(type(self)))
        return dataclasses.replace(self, **changes) if changes else self  # type: ignore[type-var]


def declared(owner: type) -> dict[str, Declared]:
    """The settings that a :class:`Settings` class declares, by name."""
    return _declared(owner)


@functools.cache
def _declared(owner: type) -> dict[str, Declared]:
    types = typing.get_type_hints(owner)
    return {
        field.name: Declared(field.name, types[field.name], field.default, **field.metadata)
        for field in dataclasses.fields(owner)
        if not field.name.startswith("_")
    }
