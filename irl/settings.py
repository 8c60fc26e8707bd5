"""Settings are keyword-only dataclasses. This fills and checks them from what the user typed."""

import json
import math
import types
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields, is_dataclass
from importlib import import_module
from numbers import Integral, Real
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from ..errors import OnlookerError, import_named, unknown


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
        name = f"{cls.__module__}:{cls.__name__}"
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
    return [field.name for field in fields(target)] if is_dataclass(target) else []


def as_json(settings: Any) -> dict[str, Any]:
    values = asdict(settings) if is_dataclass(settings) and not isinstance(settings, type) else {}
    return json.loads(json.dumps(values, default=repr))


def check_range(settings: Any, chosen: Iterable[str], low: float, high: float = math.inf) -> None:
    for name in chosen:
        value = getattr(settings, name)
        if value is not None and not low <= value <= high:
            bounds = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            raise OnlookerError(f"The setting {name} must be {bounds}, not {value}.")


def check_positive(settings: Any, chosen: Iterable[str]) -> None:
    for name in chosen:
        value = getattr(settings, name)
        if value is not None and value <= 0:
            raise OnlookerError(f"The setting {name} must be above 0, not {value}.")


def check_discount(settings: Any) -> None:
    """For values that are solved for over an endless future."""
    if settings.gamma is not None and not 0 <= settings.gamma < 1:
        raise OnlookerError(f"The setting gamma must be from 0 to below 1, not {settings.gamma}.")


def check_layers(settings: Any) -> None:
    if min(settings.net_arch, default=1) < 1:
        raise OnlookerError(f"Every layer of net_arch needs a unit, unlike {settings.net_arch}.")


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise OnlookerError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def convert(name: str, value: Any, kind: Any) -> Any:
    """`value` as the annotated type `kind`. Text is read as the user would type it after `=`."""
    try:
        return _convert(value, kind)
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise OnlookerError(f"{name} must be {_in_words(kind)}, not {value!r}.") from None


def _fill(target: Any, given: Mapping[str, Any]) -> Any:
    cls = target if isinstance(target, type) else type(target)
    own = [name for name in names(target) if name in given]
    if not own:
        return target() if target is cls else target
    hints = get_type_hints(cls)
    values = {} if target is cls else {name: getattr(target, name) for name in names(target)}
    values |= {name: convert(f"The setting {name}", given[name], hints[name]) for name in own}
    return cls(**values)


def _convert(value: Any, kind: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is types.UnionType:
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
    if origin is types.UnionType:
        return _in_words(parts[0])
    if origin is tuple:
        return f"a list, each item {_in_words(parts[0])}"
    words = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
    return words.get(kind, 'a table such as {"name": 1}')
