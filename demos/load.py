"""Demos from a path, in whichever format it holds."""

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from ..errors import OnlookerError
from .assemble import assemble, for_task
from .demos import Demos
from .files import reading
from .folders import MANIFEST
from .formats import (
    d3rlpy,
    episode_files,
    flat,
    gail,
    groups,
    imitation,
    lerobot,
    minari,
    named,
    per_update,
    robomimic,
    stable_baselines,
    table,
    text_pair,
)
from .formats.source import Source, Unnamed, refuse_pointer
from .log import Log
from .reading import ReadSettings, TaskLike
from .selection import as_asked
from .store import read_store

__all__ = ["FORMATS", "ReadSettings", "TaskLike", "read_demos"]

# The first that recognises a path reads it.
_READERS: dict[str, tuple[ModuleType, str]] = {
    "minari": (minari, "a Minari dataset (HDF5, Arrow or Parquet), by path or local id"),
    "imitation": (imitation, "the imitation library's folder or .npz"),
    "stable-baselines": (stable_baselines, "the ExpertDataset .npz of stable-baselines 2"),
    "gail": (gail, "padded episodes in HDF5, as GAIL code saves them"),
    "robomimic": (robomimic, "robomimic's HDF5"),
    "lerobot": (lerobot, "a LeRobot v2 or v3 folder"),
    "per-update": (per_update, "a folder of states_step_K.npy and actions_step_K.npy"),
    "d3rlpy": (d3rlpy, "numbered arrays for each episode, as d3rlpy dumps them"),
    "episode-groups": (groups, "HDF5 with one group an episode"),
    "d4rl": (flat, "arrays under D4RL's or other usual names: HDF5, .npz or a folder of .npy"),
    "table": (table, "CSV, TSV or Parquet, one row a step"),
    "csv-folder": (text_pair, "a folder with observations.csv and actions.csv"),
    "episode-files": (episode_files, "a folder of one .npz, HDF5, CSV or Parquet file an episode"),
}
FORMATS = {
    "onlooker": "our own store, written by record and import",
    **{name: description for name, (_, description) in _READERS.items()},
}

_UNPICKLE = (
    "and demos are never unpickled. Load it in your own script, and pass its arrays to "
    "Demos.from_arrays"
)
# Files that people take for data that we read, by their first bytes.
_OTHERS = {
    b"\x80": f"a pickle, {_UNPICKLE}",
    b"\x93NUMPY": "one array. Give its folder, with observations.npy and actions.npy in it",
    b"\x1f\x8b": "compressed with gzip. Unpack it",
    **dict.fromkeys(
        (b"{", b"["), "JSON, which is not read. Load it in your own script for Demos.from_arrays"
    ),
    b"<!DOCTYP": "a web page. Download the file itself",
    b"<!doctyp": "a web page. Download the file itself",
}
_MEDIA = (".mp4", ".png", ".jpg", ".jpeg", ".gif", ".zip", ".pt", ".pth", ".pkl")


def read_demos(path: Path, task: TaskLike | None, settings: ReadSettings) -> Demos:
    return read_with_format(path, task, settings)[1]


def read_with_format(
    path: Path, task: TaskLike | None, settings: ReadSettings
) -> tuple[str, Demos]:
    if not path.exists():
        if not minari.data_folder(minari.datasets_root() / path):
            raise OnlookerError(
                f"{path} does not exist, and is no local Minari dataset. Check the path or id."
            )
        path = minari.datasets_root() / path
    used: set[str] = set()
    try:
        if (path / MANIFEST).exists():
            name, demos = "onlooker", read_store(path)
            demos = for_task(demos, task) if task else demos
        else:
            with reading(path):
                name, log = _read(path, task, settings, used)
                demos = assemble(log, task, settings, used)
        demos = as_asked(demos, settings, used)
    except OnlookerError as error:
        _refuse_pointers(path)
        if str(error).startswith(str(path)):
            raise
        raise OnlookerError(f"{path}: {error}") from error
    folder = minari.data_folder(path) if name == "minari" else None
    read = folder if folder and path.is_file() else path
    return name, replace(demos, sources=(read.resolve(),))


def _read(
    path: Path, task: TaskLike | None, settings: ReadSettings, used: set[str]
) -> tuple[str, Log]:
    """States alone are a last resort: many a file beside the steps is named like observations."""
    try:
        return _first_reading(path, task, settings, used, states_alone=False)
    except OnlookerError as error:
        if not _lacks_names(error):
            raise
        try:
            return _first_reading(path, task, settings, used, states_alone=True)
        except OnlookerError as other:
            raise (error if _lacks_names(other) else other) from None


def _lacks_names(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, Unnamed) or _lacks_names(error.__cause__))


def _first_reading(
    path: Path, task: TaskLike | None, settings: ReadSettings, used: set[str], states_alone: bool
) -> tuple[str, Log]:
    rest = task, settings, used, states_alone
    with reading(path), ExitStack() as stack:
        source = Source(path, settings, task, stack, used, states_alone)
        for name, (reader, _) in _READERS.items():
            if not reader.recognizes(source):
                continue
            if reader is episode_files:
                return name, reader.read(source, lambda file: _first_reading(file, *rest)[1])
            return name, reader.read(source)
        raise _unrecognized(source)


def _refuse_pointers(folder: Path) -> None:
    """Whatever went wrong in a folder, files that were never fetched are the cause."""
    for pattern in ("*", "[!.]*/*", "[!.]*/*/*") if folder.is_dir() else ():
        for path in sorted(folder.glob(pattern)):
            if path.suffix not in _MEDIA and path.is_file() and os.access(path, os.R_OK):
                refuse_pointer(path, str(path))


def _unrecognized(source: Source) -> OnlookerError:
    members = source.npz.namelist() if source.npz else []
    found = [words for start, words in _OTHERS.items() if source.start.startswith(start)]
    if source.names:
        return named.lacking(source.names)
    if any(name.endswith("data.pkl") for name in members):
        found = [f"a pickle of torch.save, {_UNPICKLE}"]
    elif "xl/workbook.xml" in members:
        found = ["an Excel workbook. Save it as CSV UTF-8"]
    elif "policy.pth" in members:
        found = ["a policy. Make demos of it with `onlooker record --policy`"]
    elif members:
        found = ["a zip archive. Unpack it"]
    elif source.path.is_file() and not source.start:
        found = ["empty. Restore it, or make it again"]
    elif source.path.is_dir() and any(map(any, map(source.path.glob, ("*.pkl", "*.pt")))):
        found = [f"a folder of pickles, {_UNPICKLE}"]
    if found:
        return OnlookerError(f"{source.path} is {found[0]}.")
    return OnlookerError(
        f"{source.path} holds no demos in a known format. `onlooker list` shows the formats."
    )
