"""A path, and the named arrays in it if it is an npz or HDF5 file or a folder of .npy files."""

import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from gymnasium import spaces

from ...errors import OnlookerError, require, unknown
from ..files import reading
from ..log import arrays_of, each, space_of
from ..reading import Declared, ReadSettings, TaskLike

_HDF5 = b"\x89HDF"
_ZIP = b"PK"
_POINTER = b"version https://git-lfs"


class Unnamed(OnlookerError):
    """No name stands for the observations, or none for the actions."""


class Source:
    """The content decides what a file is, since suffixes are often wrong."""

    def __init__(
        self,
        path: Path,
        settings: ReadSettings,
        task: TaskLike | None,
        stack: ExitStack,
        used: set[str],
        states_alone: bool = False,
    ) -> None:
        self.states_alone = states_alone  # whether names of observations are enough to go by
        self.path, self.settings, self.task = path, settings, task
        self.used = used  # the names of the settings that had a say
        self.time_limit = settings.episode_steps or (task.time_limit if task else None)
        self.start = b""
        self.hdf5: Any = None
        self.npz: Any = None
        self.names: set[str] = set()
        self._count = 0
        if path.is_dir():
            self.names = {file.stem for file in path.glob("[!.]*.npy")}
            return
        refuse_pointer(path)
        with path.open("rb") as file:
            self.start = file.read(8)
        if self.start.startswith(_HDF5):
            self.hdf5 = stack.enter_context(require("h5py", "hdf5").File(path, "r"))
            self.names = set(self.hdf5)
        elif self.start.startswith(_ZIP):
            self.npz = stack.enter_context(zipfile.ZipFile(path))
            _check_directory(self.npz, path)
            self.names = {n.removesuffix(".npy") for n in self.npz.namelist() if n.endswith(".npy")}

    @property
    def task_keys(self) -> tuple[str, ...]:
        space = self.task and self.task.observation_space
        return tuple(space) if isinstance(space, spaces.Dict) else ()

    def setting(self, name: str) -> Any:
        """One of the settings that only some formats use."""
        self.used.add(name)
        return getattr(self.settings, name)

    def arrays(self, *names: str) -> dict[str, Any]:
        """Those of `names` that the file holds. No other is touched."""
        present = [name for name in names if name in self.names]
        if self.hdf5 is not None:
            return read_datasets({name: self.hdf5[name] for name in present}, self.settings)
        declared = []
        for name in present:
            with self._open(name) as file:
                declared.append(npy_header(name, file))
        self.settings.check_size(declared)
        found = {}
        for name in present:
            with self._open(name) as file:
                found[name] = np.lib.format.read_array(file, allow_pickle=False)
        return found

    def counted(self, arrays: Any) -> Any:
        """Arrays that were read as one piece of many, held to the limit on all of them."""
        self._count += sum(map(np.size, arrays_of(arrays)))
        self.settings.check_size([Declared("all its episodes", (self._count,), 4)])
        return arrays

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        path = self.path / f"{name}.npy"
        opened = self.npz.open(f"{name}.npy") if self.npz else path.open("rb")
        with opened as file, reading(self.path if self.npz else path):
            yield file


def refuse_pointer(path: Path, name: str = "It") -> None:
    with path.open("rb") as file:
        start = file.read(len(_POINTER))
    if start == _POINTER:
        raise OnlookerError(
            f"{name} is a Git LFS pointer, and not the data itself. Fetch that with `git lfs pull`."
        )


def _check_directory(archive: zipfile.ZipFile, path: Path) -> None:
    """No checksum covers a zip's list of its files, where damage would make arrays vanish."""
    for entry in archive.infolist():
        archive.open(entry).close()  # which compares the name with the file's own copy
    with path.open("rb") as file:
        file.seek(archive.start_dir)
        if file.read().count(b"PK\x01\x02") > len(archive.infolist()):
            raise ValueError("its list of arrays is incomplete")


class Pickled(OnlookerError):
    """An array is whole, but holds Python objects."""


def npy_header(name: str, file: Any) -> Declared:
    formats = np.lib.format
    is_first = formats.read_magic(file) == (1, 0)
    shape, _, dtype = (
        formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
    )(file)
    if dtype.hasobject:
        raise Pickled(
            f"{name} holds pickled objects, as ragged rows and dicts become, and demos are never "
            "unpickled. Save plain arrays, with one named obs/KEY for each key of a dict, or pass "
            "your lists to Demos.from_arrays."
        )
    return Declared(name, shape, dtype.itemsize)


def declared_datasets(nodes: Any) -> Iterator[Declared]:
    """Every dataset in nested dicts and HDF5 groups."""
    if hasattr(nodes, "items"):
        for part in nodes.values():
            yield from declared_datasets(part)
    else:
        yield Declared(nodes.name, nodes.shape, nodes.dtype.itemsize)


def read_datasets(nodes: Any, settings: ReadSettings) -> Any:
    """The arrays of nested dicts and HDF5 groups, once their sizes have passed."""
    settings.check_size(declared_datasets(nodes))
    return each(lambda dataset: dataset[...], nodes)


def choose_keys(
    offered: Collection[str], default: list[str], source: Source, notes: list[str]
) -> list[str]:
    """The parts of a dict observation to read, in order."""
    chosen = source.setting("observation_keys")
    for key in chosen:
        if key not in offered:
            raise unknown("observation key", key, offered)
    if chosen:
        return list(chosen)
    if source.task_keys and set(source.task_keys) <= set(offered):
        return list(source.task_keys)
    if not default:
        raise OnlookerError(
            f"Its observations are all images: {', '.join(offered)}. "
            "Choose among them with --set observation_keys=A,B."
        )
    if len(offered) > 1:
        notes.append(
            f"The observation is {', '.join(default)}, in this order. "
            "Choose with --set observation_keys=A,B."
        )
    return default


def dict_space(observations: Mapping[str, np.ndarray]) -> spaces.Dict:
    """Unbounded parts that stay in their order, which a Dict made from a dict would sort."""
    return spaces.Dict([(key, space_of(part)) for key, part in observations.items()])


def numbered(names: Iterable[str], prefix: str) -> list[str]:
    """The names that are `prefix` and a number, by number: 2 comes before 10."""
    chosen = [n for n in names if n.startswith(prefix) and n.removeprefix(prefix).isdecimal()]
    return sorted(chosen, key=lambda name: int(name.removeprefix(prefix)))
