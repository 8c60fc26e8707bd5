"""The files behind a module of the user's: its own, and those of theirs that it imports."""

import ast
import hashlib
import logging
import sys
import sysconfig
import zlib
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import ModuleType

import cloudpickle
from gymnasium import Space

log = logging.getLogger(__name__)

# By module: its spec, which a reload replaces, and the digest of its file when it was first seen.
_loaded: dict[str, tuple[object, str]] = {}


def is_users(name: str | None) -> bool:
    """Whether this module is neither Onlooker nor installed. A script or notebook is the user's."""
    if not name or name.partition(".")[0] == "onlooker":
        return False
    return name in ("__main__", "__mp_main__") or _users_file(name) is not None


def files_of(name: str) -> dict[str, Path]:
    """By module, the file of `name` if it is the user's, and all of theirs that it may import."""
    found: dict[str, Path] = {}
    waiting = [name]
    for module in waiting:
        if module not in found and is_users(module) and (file := _users_file(module)):
            found[module] = file
            waiting += [module.rpartition(".")[0], *_imports(module, file)]
    return found


def file_digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:16]


def running_digest(name: str, file: Path) -> str:
    """Of the code that this process runs, which an edit after the import does not change."""
    current, spec = file_digest(file), getattr(sys.modules.get(name), "__spec__", None)
    if spec is None:
        return current
    if name not in _loaded or _loaded[name][0] is not spec:
        _loaded[name] = spec, current
    if _loaded[name][1] != current:
        log.warning(
            "%s was edited after this process imported it, so the old code still runs. "
            "Restart Python, or reload the module.",
            file,
        )
    return _loaded[name][1]


def edited_since_import() -> list[str]:
    return [
        name
        for name, (spec, digest) in _loaded.items()
        if getattr(sys.modules.get(name), "__spec__", None) is spec
        and (file := _users_file(name))
        and file_digest(file) != digest
    ]


def variables() -> dict[str, dict[str, int]]:
    """For each imported module of the user's, checksums of its globals and class attributes."""
    found = {}
    for name, module in list(sys.modules.items()):
        if name not in ("__main__", "__mp_main__") and is_users(name):
            own = dict(vars(module))
            for key, kind in list(own.items()):
                if isinstance(kind, type) and kind.__module__ == name:
                    own |= {f"{key}.{part}": value for part, value in vars(kind).items()}
            # A space changes whenever it is sampled.
            kept = {k: v for k, v in own.items() if not isinstance(v, ModuleType | Space)}
            found[name] = {k: _checksum(v) for k, v in kept.items() if not k.endswith("__")}
    return found


def _checksum(value: object) -> int:
    try:
        return zlib.crc32(cloudpickle.dumps(value))
    except Exception:  # such as a lock or a file
        return 0


def _imports(name: str, file: Path) -> list[str]:
    """Read from the source, so that an import within a function counts before it has run."""
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    names: list[str] = []
    with suppress(SyntaxError, ValueError, ImportError):  # a compiled extension has no source
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = resolve_name("." * node.level + (node.module or ""), package)
                names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names


def _users_file(name: str) -> Path | None:
    spec = None if name in ("__main__", "__mp_main__") else _spec(name)
    if spec is None or not spec.has_location or spec.origin is None:
        return None
    file = Path(spec.origin).resolve()
    is_installed = any(file.is_relative_to(folder) for folder in _library_folders())
    is_installed |= not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return None if is_installed or not file.is_file() else file


def _spec(name: str) -> ModuleSpec | None:
    """Without importing anything."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent = name.rpartition(".")[0]
    if not parent:
        return find_spec(name)
    places = getattr(_spec(parent), "submodule_search_locations", None)
    with suppress(KeyError):  # a namespace package asks for its parent, which is not imported
        return PathFinder.find_spec(name, list(places)) if places else None
    return None


@cache
def _library_folders() -> list[Path]:
    names = "stdlib", "platstdlib", "purelib", "platlib"
    return [Path(sysconfig.get_path(name)).resolve() for name in names]
