"""Flat arrays under D4RL's names, in an npz or HDF5 file."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import require
from ..demos import Demos
from ..log import Log
from ..spaces import space_from_json, space_to_json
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
# What D4RL has no name for goes into this entry, as the bytes of a JSON object.
_HEADER = "onlooker"
_PLAIN = ("task", "learner", "feature_map", "clipped")


def recognizes(source: Source) -> bool:
    return {"observations", "actions"} <= source.names


def read(source: Source) -> Log:
    arrays = source.arrays(*_FIELDS, "features", _HEADER)
    log = Log(**{field: arrays[name] for name, field in _FIELDS.items() if name in arrays})
    if _HEADER in arrays:
        header = json.loads(arrays[_HEADER].tobytes())
        for name in _PLAIN:
            setattr(log, name, header[name])
        log.observation_space = space_from_json(header["observation_space"])
        log.action_space = space_from_json(header["action_space"])
        log.features = {n: arrays["features"][:, i] for i, n in enumerate(header["feature_names"])}
        log.notes = header["notes"]
    elif unread := sorted(source.names - {*_FIELDS, "infos", "metadata"}):
        log.notes.append(f"These arrays were not read: {', '.join(unread)}.")
    return log


def write_npz(demos: Demos, path: Path) -> None:
    with path.open("wb") as file:
        np.savez(file, **_arrays(demos))


def write_hdf5(demos: Demos, path: Path) -> None:
    # D4RL's loader takes the following row as the next step, so episodes must be in one piece.
    whole = demos.select(np.argsort(demos.episode, kind="stable"))
    arrays = _arrays(whole)
    with require("h5py", "hdf5").File(path, "w") as file:
        file.update(arrays)


def _arrays(demos: Demos) -> dict[str, Any]:
    header = {
        **{name: getattr(demos, name) for name in (*_PLAIN, "feature_names", "notes")},
        "observation_space": space_to_json(demos.observation_space),
        "action_space": space_to_json(demos.action_space),
    }
    columns = demos.columns()
    names = {**_FIELDS, "features": "features"}
    return {
        **{name: columns[field] for name, field in names.items() if field in columns},
        _HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8),
    }
