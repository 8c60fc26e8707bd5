"""Settings that were added after the first release, and so are absent from what it stored.

`first_settings.txt` lists the others, and never changes.
"""

from functools import cache
from importlib.resources import files
from typing import Any

from .settings import GIVEN, as_json, changed


def later_settings(owner: str, settings: Any) -> list[str]:
    """Those of `owner`, such as "method natgrad", that are not at their defaults."""
    first = _first_settings().get(owner)
    return [] if first is None else [name for name in changed(settings) if name not in first]


def deciding_settings(owner: str, settings: Any) -> dict[str, Any]:
    """As JSON, without later ones at their defaults: a job that was done stays done."""
    values = as_json(settings)
    kept = {*_first_settings().get(owner, values), *later_settings(owner, settings)}
    kept |= {name + GIVEN for name in kept if values.get(name + GIVEN)}
    return {name: value for name, value in values.items() if name in kept}


@cache
def _first_settings() -> dict[str, list[str]]:
    lines = (files(__package__) / "first_settings.txt").read_text("ascii").splitlines()
    return {owner: names.split() for owner, names in (line.split(":") for line in lines)}
