"""Flat arrays under D4RL's names, in an npz or HDF5 file."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import require
from ..demos import Demos
from ..log import Log
from .header import apply_header, header_of
from .source import Source

_FIELDS = {
    "observations": "observations",
    "actions": "actions",
    "next_observations": "next_observations",
    "rewards": "rewards",
    "terminals": "terminated",
    "timeouts": "truncated",
    "stages": "stage",
    "dones": "done",
    "episodes": "episode",
    "has_next": "has_next",
}
_HEADER = "onlooker"  # the bytes of a JSON object


def recognizes(source: Source) -> bool:
    return {"observations", "actions"} <= source.names


def read(source: Source) -> Log:
    is_ours = _HEADER in source.names
    arrays: dict[str, Any] = source.arrays(
        *_FIELDS, *((_HEADER, "features", "unfinished") if is_ours else ())
    )
    log = Log(**{field: arrays[name] for name, field in _FIELDS.items() if name in arrays})
    if is_ours:
        header = json.loads(arrays[_HEADER].tobytes())
        apply_header(header, log)
        log.features = {n: arrays["features"][:, i] for i, n in enumerate(header["feature_names"])}
        if "unfinished" in arrays:
            log.truncated = arrays["timeouts"] & ~arrays["unfinished"]
    elif unread := sorted(source.names - {*_FIELDS, "infos", "metadata"}):
        log.notes.append(f"These arrays were not read: {', '.join(unread)}.")
    return log


def write_npz(demos: Demos, path: Path, target: Path) -> list[str]:
    with path.open("wb") as file:
        np.savez(file, **_arrays(demos))
    return []


def write_hdf5(demos: Demos, path: Path, target: Path) -> list[str]:
    # D4RL's loader takes the following row for the next step unless a flag is set.
    whole = demos.select(np.argsort(demos.episode, kind="stable"))
    unfinished = np.append(np.diff(whole.episode) != 0, True) & ~whole.ended
    arrays = {"rewards": np.zeros(whole.steps), **_arrays(whole), "unfinished": unfinished}
    arrays["timeouts"] = whole.truncated | unfinished
    with require("h5py", "hdf5").File(path, "w") as file:
        file.update(arrays)
    notes = []
    if demos.rewards is None:
        notes.append("The demos have no rewards. D4RL needs them, so zeros were written.")
    if unfinished.any():
        notes.append("Unfinished episodes end in a time-out, and are marked in 'unfinished'.")
    if not demos.has_next.all():
        notes.append("An unknown next observation repeats the observation: see 'has_next'.")
    return notes


def _arrays(demos: Demos) -> dict[str, Any]:
    columns = demos.columns()
    names = {**_FIELDS, "features": "features"}
    return {
        **{name: columns[field] for name, field in names.items() if field in columns},
        _HEADER: np.frombuffer(json.dumps(header_of(demos)).encode(), np.uint8),
    }
