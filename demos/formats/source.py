"""A path, and the named arrays in it if it is an npz or HDF5 file."""

import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import OnlookerError, require
from ..reading import Declared, ReadSettings

_HDF5 = b"\x89HDF"
_ZIP = b"PK"


class Source:
    """The content decides what a file is, since suffixes are often wrong."""

    def __init__(self, path: Path, settings: ReadSettings, stack: ExitStack) -> None:
        self.path = path
        self.settings = settings
        self.start = b""
        self.hdf5: Any = None
        self.npz: Any = None
        self.names: set[str] = set()
        if path.is_dir():
            return
        with path.open("rb") as file:
            self.start = file.read(8)
        if self.start.startswith(_HDF5):
            self.hdf5 = stack.enter_context(require("h5py", "hdf5").File(path, "r"))
            self.names = set(self.hdf5)
        elif self.start.startswith(_ZIP):
            self.npz = stack.enter_context(zipfile.ZipFile(path))
            self.names = {n.removesuffix(".npy") for n in self.npz.namelist() if n.endswith(".npy")}

    def arrays(self, *names: str) -> dict[str, np.ndarray]:
        """Those of `names` that the file holds. No other is touched."""
        present = [name for name in names if name in self.names]
        if self.hdf5 is not None:
            return read_datasets({name: self.hdf5[name] for name in present}, self.settings)
        declared = []
        for name in present:
            with self.npz.open(f"{name}.npy") as file:
                declared.append(npy_header(name, file))
        self.settings.check_size(declared)
        found = {}
        for name in present:
            with self.npz.open(f"{name}.npy") as file:
                found[name] = np.lib.format.read_array(file, allow_pickle=False)
        return found


def npy_header(name: str, file: Any) -> Declared:
    formats = np.lib.format
    is_first = formats.read_magic(file) == (1, 0)
    shape, _, dtype = (
        formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
    )(file)
    if dtype.hasobject:
        raise OnlookerError(
            f"{name} holds pickled objects, as ragged rows become, and demos are never unpickled. "
            "Save plain arrays, or pass your lists to Demos.from_arrays."
        )
    return Declared(name, shape, dtype.itemsize)


def read_datasets(nodes: Any, settings: ReadSettings) -> Any:
    """The arrays of nested dicts of HDF5 datasets and groups, once their sizes have passed."""

    def datasets(node: Any) -> Iterable[Any]:
        if hasattr(node, "items"):
            for part in node.values():
                yield from datasets(part)
        else:
            yield node

    def read(node: Any) -> Any:
        return {k: read(part) for k, part in node.items()} if hasattr(node, "items") else node[...]

    settings.check_size(Declared(d.name, d.shape, d.dtype.itemsize) for d in datasets(nodes))
    return read(nodes)


def numbered(names: Iterable[str], prefix: str) -> list[str]:
    """The names that are `prefix` and a number, by number: 2 comes before 10."""
    chosen = [n for n in names if n.startswith(prefix) and n.removeprefix(prefix).isdecimal()]
    return sorted(chosen, key=lambda name: int(name.removeprefix(prefix)))
