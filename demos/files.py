"""Files that appear whole or not at all, and that say so when they are damaged."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..errors import OnlookerError

FORMAT_VERSION = 2
PARTIAL = ".onlooker-partial"  # ends the name of what is still being written

# What parsers and file libraries raise on a file that is not laid out as its format says.
_DAMAGE = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SafetensorError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
    BadZipFile,
    zlib.error,
)

PathLike = str | os.PathLike[str]


class NewerFormat(OnlookerError):
    """A file is whole, but of a later release."""


def write_bytes(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)  # a full disk names no file
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1, allow_nan=False)
    write_bytes(path, text.encode())


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        return versioned(json.loads(path.read_bytes()), path)


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]) -> None:
    """Named arrays and a JSON header in one safetensors file, with a checksum over both."""
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps({"format_version": FORMAT_VERSION, **header})
    write_bytes(path, save(dense, {"onlooker": f"{_checksum(dense, text)} {text}"}))


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    with reading(path), safe_open(path, "numpy") as file:
        checksum, text = file.metadata()["onlooker"].split(" ", 1)
        header = versioned(json.loads(text), path)
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if checksum != _checksum(arrays, text):
            raise ValueError("its checksum does not match")
        return arrays, header


def stored_checksum(path: Path) -> str:
    """Of a file of `write_arrays`, from its header alone."""
    with reading(path), safe_open(path, "numpy") as file:
        return file.metadata()["onlooker"].partition(" ")[0]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever goes wrong while making sense of `path` as damage to it."""
    try:
        yield
    except FileNotFoundError as error:
        missing = error.filename or path
        raise OnlookerError(f"{missing} is missing. Restore it, or make it again.") from error
    except PermissionError:
        raise
    except _DAMAGE as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise OnlookerError(
            f"{path} is cut off or damaged ({cause}). Restore it, or make it again."
        ) from error


def versioned(content: dict[str, Any], path: Path | str) -> dict[str, Any]:
    """`content` without its format version, which must be one that this release knows."""
    version = content.pop("format_version")
    if version > FORMAT_VERSION:
        raise NewerFormat(
            f"{path} has format version {version}, and this Onlooker reads up to "
            f"{FORMAT_VERSION}. Upgrade Onlooker."
        )
    return content


def _checksum(arrays: Mapping[str, np.ndarray], text: str) -> str:
    value = zlib.crc32(text.encode())
    for name in sorted(arrays):
        array = arrays[name]
        value = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), value)
        value = zlib.crc32(array.data, value)
    return f"{value:08x}"
