"""The one error that users are meant to see, and the lookups that most often raise it."""

import difflib
import importlib
import re
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any


class OnlookerError(Exception):
    """A mistake that the user can fix. The message names the cause and the remedy."""


def unknown(what: str, name: object, choices: Iterable[str]) -> OnlookerError:
    """The error for a name that is not among `choices`, with the nearest of them."""
    known = sorted(choices)
    near = difflib.get_close_matches(str(name).lower(), known, n=1)
    suggestion = f" Did you mean {near[0]!r}?" if near else ""
    remedy = f"Choose from: {', '.join(known)}." if known else "None applies here."
    return OnlookerError(f"Unknown {what} {name!r}.{suggestion} {remedy}")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise OnlookerError(f"This needs the package {module}. {install_hint(extra)}") from error


def install_hint(extra: str) -> str:
    """It avoids onlooker[extra], for which pip might fetch another project of that name."""
    from importlib.metadata import requires  # slow to import

    marked = (line.partition("; extra == ") for line in requires(__package__) or ())
    packages = " ".join(f"'{package}'" for package, _, name in marked if name == f'"{extra}"')
    return f"Run pip install '.[{extra}]' in Onlooker's checkout, or else: pip install {packages}"


def import_named(name: str) -> Any:
    """The object that the user named as `module:name`."""
    module, _, attribute = name.partition(":")
    if not module or not attribute or module.startswith("."):
        raise OnlookerError(f"{name!r} is not of the form module:name.")
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise OnlookerError(
            f"Cannot import {name}: {error}. Check the name, and that the module is on PYTHONPATH."
        ) from error


def resolved(source: Any) -> Any:
    """The object that `module:name` stands for, unless a file has that name."""
    is_named = isinstance(source, str) and re.fullmatch(r"[A-Za-z_][\w.]*:\w+", source)
    return import_named(source) if is_named and not Path(source).exists() else source
