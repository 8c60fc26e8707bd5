"""Settings are keyword-only dataclasses. This fills and checks them from what the user typed."""

import json
import logging
import math
import operator
import os
import re
import types
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import cache, wraps
from importlib import import_module
from numbers import Integral, Real
from typing import (
    Annotated,
    Any,
    NamedTuple,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

from annotated_types import Ge, Gt, Le, Lt

from ..errors import OnlookerError, import_named, unknown

Count = Annotated[int, Gt(0)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Share = Annotated[float, Ge(0), Le(1)]
Discount = Annotated[float, Ge(0), Lt(1)]  # for values that are solved for over an endless future
Tau = Annotated[float, Gt(0), Le(1)]  # the share of a network that its target takes at a time
Layers = tuple[Count, ...]
# A class of the user's own. Text is read as module:Class, and that name is what is stored.
UserClass = Annotated[Any, "module:Class"]

_BOUNDS = {
    Gt: ("gt", "above"),
    Ge: ("ge", "at least"),
    Lt: ("lt", "below"),
    Le: ("le", "at most"),
}
GIVEN = "_given"  # see `stored_as`
_STORED_AS = "stored_as"

_UNIONS = (types.UnionType, Union)
_used_elsewhere: ContextVar[tuple[str, ...]] = ContextVar("used_elsewhere", default=())

T = TypeVar("T")


@dataclass_transform(kw_only_default=True, frozen_default=True)
def settings_class(cls: type[T]) -> type[T]:
    """A frozen, keyword-only dataclass whose annotated bounds hold before its `__post_init__`."""
    own = getattr(cls, "__post_init__", lambda self: None)

    @wraps(own)
    def checked(self: Any) -> None:
        check_bounds(self)
        own(self)

    cls.__post_init__ = checked  # type: ignore[attr-defined]
    return dataclass(frozen=True, kw_only=True)(cls)


def check_bounds(settings: Any) -> None:
    cls: type = type(settings)
    hints = _hints(cls)
    for name in names(settings):
        _check_value(name, getattr(settings, name), hints[name])


def _check_value(name: str, value: Any, kind: Any) -> None:
    origin, parts = get_origin(kind), get_args(kind)
    if value is None:
        return
    if origin in _UNIONS:
        _check_value(name, value, parts[0])
    elif origin is tuple:
        for item in value:
            _check_value(name, item, parts[0])
    elif origin is Annotated:
        bounds = [(*_BOUNDS[type(each)], each) for each in parts[1:] if type(each) in _BOUNDS]
        if not all(getattr(operator, test)(value, getattr(b, test)) for test, _, b in bounds):
            allowed = " and ".join(f"{words} {getattr(b, test)}" for test, words, b in bounds)
            allowed = re.sub(r"at least (\S+) and at most", r"between \1 and", allowed)
            raise OnlookerError(f"The setting {name} must be {allowed}, not {value}.")


@cache
def _hints(cls: type) -> dict[str, Any]:
    return get_type_hints(cls, include_extras=True)


class Entry(NamedTuple):
    """A line in a table of learners or methods. Its module is imported only when it is used."""

    location: str  # module:Class, relative to the table's package
    description: str


def look_up(
    what: str, chosen: Any, table: Mapping[str, Entry], package: str, offers: Iterable[str]
) -> tuple[str, Any]:
    """The name and the settings class or object for a table's key, `module:name` or an object.

    One of the user's own must have the attributes in `offers`.
    """
    if isinstance(chosen, str) and ":" not in chosen:
        if chosen not in table:
            raise unknown(what, chosen, table)
        module, name = table[chosen].location.split(":")
        return chosen, getattr(import_module(f"{package}.{module}"), name)
    if isinstance(chosen, str):
        name, chosen = chosen, import_named(chosen)
    else:
        cls = chosen if isinstance(chosen, type) else type(chosen)
        name = getattr(chosen, "listed_as", None) or f"{cls.__module__}:{cls.__name__}"
    if lacking := [each for each in offers if not hasattr(chosen, each)]:
        raise OnlookerError(
            f"{name} is no {what}: it lacks {' and '.join(lacking)}. Add that, or choose from: "
            f"{', '.join(table)}."
        )
    return name, chosen


def configure(given: Mapping[str, Any] | None, *targets: Any) -> list[Any]:
    """One settings object per target, a dataclass or its instance, with its share of `given`."""
    given = given or {}
    for name in given:
        if not any(name in names(target) for target in targets):
            raise unknown("setting", name, {n for target in targets for n in names(target)})
    return [_fill(target, given) for target in targets]


def names(target: Any) -> list[str]:
    return [each.name for each in fields(target)] if is_dataclass(target) else []


def stored_as(value: Any) -> Any:
    """A field whose default is None, and was `value` in an earlier release.

    None is stored as that value, so that old folders resume. NAME_given tells the two apart.
    """
    return field(default=None, metadata={_STORED_AS: value})


def as_json(settings: Any) -> dict[str, Any]:
    values = {}
    for each in fields(settings) if names(settings) and not isinstance(settings, type) else ():
        value = getattr(settings, each.name)
        values[each.name] = value
        if _STORED_AS in each.metadata:
            values[each.name] = each.metadata[_STORED_AS] if value is None else value
            values[each.name + GIVEN] = value == each.metadata[_STORED_AS]
    return json.loads(json.dumps(values, default=as_text))


def changed(settings: Any) -> list[str]:
    """The names of the settings that are not at their defaults."""
    defaults = {
        each.name: each.default if each.default_factory is MISSING else each.default_factory()
        for each in (fields(settings) if is_dataclass(settings) else ())
    }
    return [name for name, default in defaults.items() if getattr(settings, name) != default]


def warn_unused(settings: Any, unused: Iterable[str] | None, reason: str) -> None:
    """Point out those of the `unused` settings, or of all, that are not at their defaults."""
    idle = names(settings) if unused is None else list(unused)
    warn_no_effect([name for name in changed(settings) if name in idle], reason)


def warn_no_effect(given: Iterable[str], reason: str) -> None:
    for name in given:
        if name not in _used_elsewhere.get():
            logging.getLogger(__name__).warning("The setting %s has no effect %s.", name, reason)


@contextmanager
def used_elsewhere(shared: Iterable[str]) -> Iterator[None]:
    """These settings serve another part of the work too, so they are not pointed out here."""
    token = _used_elsewhere.set(tuple(shared))
    try:
        yield
    finally:
        _used_elsewhere.reset(token)


def qualified_name(named: Any) -> str:
    """module:name of a class or function, or of an object's class."""
    named = named if hasattr(named, "__qualname__") else type(named)
    return f"{named.__module__}:{named.__qualname__}"


def as_text(value: Any) -> Any:
    """For what JSON cannot hold. It has no address, so it is the same in every process."""
    if hasattr(value, "__qualname__"):
        return qualified_name(value)
    return as_json(value) if is_dataclass(value) else re.sub(r" at 0x\w+", "", repr(value))


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise OnlookerError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def convert(name: str, value: Any, kind: Any) -> Any:
    """`value` as the annotated type `kind`. Text is read as the user would type it after `=`."""
    try:
        return _convert(os.fspath(value) if isinstance(value, os.PathLike) else value, kind)
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise OnlookerError(f"{name} must be {_in_words(kind)}, not {value!r}.") from None


def _fill(target: Any, given: Mapping[str, Any]) -> Any:
    cls = target if isinstance(target, type) else type(target)
    own = [name for name in names(target) if name in given]
    if not own and target is not cls:
        return target
    values = {} if target is cls else {name: getattr(target, name) for name in names(target)}
    values |= {name: convert(f"The setting {name}", given[name], _hints(cls)[name]) for name in own}
    check_bounds(filled := cls(**values))  # a plain dataclass does not check its own
    return filled


def _convert(value: Any, kind: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if kind == UserClass:
        return import_named(value) if isinstance(value, str) else value
    if origin is Annotated:
        return _convert(value, parts[0])
    if origin in _UNIONS:
        return None if str(value).lower() in ("none", "null") else _convert(value, parts[0])
    if origin is tuple:
        items = value.strip("[]() ").replace(",", " ").split() if isinstance(value, str) else value
        return tuple(_convert(item, parts[0]) for item in items)
    if origin is dict:
        value = json.loads(value) if isinstance(value, str) else value
        return {**value}
    if kind is bool:
        return bool(["false", "true", "0", "1"].index(str(value).lower()) % 2)
    if kind in (int, float):
        number = float(value) if isinstance(value, str) else value
        if isinstance(number, bool) or not isinstance(number, Real) or not math.isfinite(number):
            raise ValueError
        if kind(number) != number:
            raise ValueError
        return kind(number)
    if kind is str and not isinstance(value, str):
        raise TypeError
    return value


def _in_words(kind: Any) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (*_UNIONS, Annotated):
        return _in_words(parts[0])
    if origin is tuple:
        return f"a list, each item {_in_words(parts[0])}"
    words = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
    return words.get(kind, 'a table such as {"name": 1}')
