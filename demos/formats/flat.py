"""Arrays under D4RL's or other usual names, and our exports of that kind."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...errors import require
from ..demos import Demos
from ..log import OBSERVED, Log
from .header import apply_header, header_of
from .named import find_roles, read_named
from .source import Source

_FIELDS = {
    "observations": "observations",
    "actions": "actions",
    "next_observations": "next_observations",
    "rewards": "rewards",
    "terminals": "terminated",
    "timeouts": "truncated",
    "stages": "stage",
    "episodes": "episode",
    "has_next": "has_next",
}
_HEADER = "onlooker"  # a JSON object: the bytes of an array, or an attribute of the HDF5 file


def recognizes(source: Source) -> bool:
    return bool(source.names) and (_is_ours(source) or bool(find_roles(source.names, source)))


def read(source: Source) -> Log:
    if not _is_ours(source):
        return read_named(source.names, source.arrays, source)
    arrays = source.arrays(*_FIELDS, _HEADER, "features", "unfinished")
    log = Log(**{field: arrays[name] for name, field in _FIELDS.items() if name in arrays})
    text = arrays[_HEADER].tobytes() if _HEADER in arrays else source.hdf5.attrs[_HEADER]
    apply_header(header := json.loads(text), log)
    log.features = {n: arrays["features"][:, i] for i, n in enumerate(header["feature_names"])}
    if "unfinished" in arrays:
        log.truncated = arrays["timeouts"] & ~arrays["unfinished"]
    return log


def write_npz(demos: Demos, path: Path, target: Path) -> list[str]:
    with path.open("wb") as file:
        header = np.frombuffer(json.dumps(header_of(demos)).encode(), np.uint8)
        arrays: dict[str, Any] = {**_arrays(demos), _HEADER: header}
        np.savez(file, **arrays)
    return []


def write_hdf5(demos: Demos, path: Path, target: Path) -> list[str]:
    # D4RL's loader takes the following row for the next step unless a flag is set.
    whole = demos.select(np.argsort(demos.episode, kind="stable"))
    unfinished = np.append(np.diff(whole.episode) != 0, True) & ~whole.ended
    arrays = {"rewards": np.zeros(whole.steps), **_arrays(whole), "unfinished": unfinished}
    arrays["timeouts"] = whole.truncated | unfinished
    if isinstance(space := demos.observation_space, spaces.Box):
        arrays |= {name: arrays[name].reshape(whole.steps, *space.shape) for name in OBSERVED}
    with writing_hdf5(path, "hdf5") as file:
        file.update(arrays)
        file.attrs[_HEADER] = json.dumps(header_of(whole))  # D4RL takes every dataset for steps
    notes = bounds_notes(demos)
    if demos.rewards is None:
        notes.append("The demos have no rewards. D4RL needs them, so zeros were written.")
    if unfinished.any():
        notes.append("Unfinished episodes end in a time-out, and are marked in 'unfinished'.")
    if not demos.has_next.all():
        notes.append("An unknown next observation repeats the observation: see 'has_next'.")
    return notes


def bounds_notes(demos: Demos) -> list[str]:
    if np.array_equal(demos.transitions().actions, demos.actions):
        return []
    return ["Some actions lie outside their bounds, as they were sampled. The task clipped them."]


@contextmanager
def writing_hdf5(path: Path, extra: str) -> Iterator[Any]:
    """A file that is built in memory, since HDF5 crashes the process when a write fails."""
    content = io.BytesIO()
    with require("h5py", extra).File(content, "w", track_order=True) as file:
        yield file
    path.write_bytes(content.getbuffer())


def _is_ours(source: Source) -> bool:
    is_marked = _HEADER in source.names or (
        source.hdf5 is not None and _HEADER in source.hdf5.attrs
    )
    return is_marked and {"observations", "terminals", "timeouts"} <= source.names


def _arrays(demos: Demos) -> dict[str, Any]:
    columns = demos.columns()
    names = {**_FIELDS, "features": "features"}
    return {
        name: columns[field] for name, field in names.items() if np.size(columns.get(field, ()))
    }
