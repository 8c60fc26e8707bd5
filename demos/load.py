"""Demos from a path, in whichever format it holds."""

from contextlib import ExitStack
from pathlib import Path

from ..errors import OnlookerError
from .assemble import assemble
from .demos import Demos
from .files import reading
from .folders import MANIFEST
from .formats import (
    flat,
    gail,
    imitation,
    lerobot,
    minari,
    per_update,
    robomimic,
    stable_baselines,
    table,
    text_pair,
)
from .formats.source import Source
from .reading import ReadSettings, TaskLike
from .store import read_store

__all__ = ["FORMATS", "ReadSettings", "TaskLike", "read_demos"]

# The first that recognises a path reads it.
_READERS = {
    "minari": (minari, "a Minari dataset (HDF5, Arrow or Parquet), by path or local id"),
    "d4rl": (flat, "flat arrays under D4RL's names, in an HDF5 or .npz file"),
    "imitation": (imitation, "the imitation library's folder or .npz"),
    "stable-baselines": (stable_baselines, "the ExpertDataset .npz of stable-baselines 2"),
    "gail": (gail, "padded episodes in HDF5, as GAIL code saves them"),
    "robomimic": (robomimic, "robomimic's HDF5"),
    "lerobot": (lerobot, "a LeRobot v2 or v3 folder"),
    "table": (table, "CSV, TSV or Parquet, one row a step"),
    "csv-folder": (text_pair, "a folder with observations.csv and actions.csv"),
    "per-update": (per_update, "a folder of states_step_K.npy and actions_step_K.npy"),
}
FORMATS = {
    "onlooker": "our own store, written by record and import",
    **{name: description for name, (_, description) in _READERS.items()},
}


def read_demos(path: Path, task: TaskLike | None, settings: ReadSettings) -> Demos:
    return read_with_format(path, task, settings)[1]


def read_with_format(
    path: Path, task: TaskLike | None, settings: ReadSettings
) -> tuple[str, Demos]:
    if (path / MANIFEST).exists():
        return "onlooker", read_store(path)
    if not path.exists():
        if not minari.data_folder(minari.datasets_root() / path):
            raise OnlookerError(
                f"{path} does not exist, and is no local Minari dataset. Check the path or id."
            )
        path = minari.datasets_root() / path
    with reading(path), ExitStack() as stack:
        try:
            source = Source(path, settings, task.time_limit if task else None, stack)
            for name, (reader, _) in _READERS.items():
                if reader.recognizes(source):
                    return name, assemble(reader.read(source), task, settings)
        except OnlookerError as error:
            raise OnlookerError(f"{path}: {error}") from error
    raise _unrecognized(source)


def _unrecognized(source: Source) -> OnlookerError:
    if source.start.startswith(b"\x80"):
        return OnlookerError(
            f"{source.path} is a pickle, and demos are never unpickled. Load it in your own "
            "script, and pass its arrays to Demos.from_arrays."
        )
    if source.names:
        return OnlookerError(
            f"{source.path} holds {', '.join(sorted(source.names)[:12])}, which fit no known "
            "format. Name the arrays observations and actions."
        )
    return OnlookerError(
        f"{source.path} holds no demos in a known format. `onlooker list` shows the formats."
    )
