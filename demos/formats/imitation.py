"""Trajectories saved by the `imitation` library. Their `infos` can hold code and stay unread."""

import json
from pathlib import Path

import numpy as np

from ...errors import OnlookerError, require
from ..files import reading
from ..log import Log, Nested
from ..reading import Declared
from .arrow import to_numpy
from .source import Source

_FIELDS = {"obs": "observations", "acts": "actions", "rews": "rewards"}


def recognizes(source: Source) -> bool:
    is_folder = all((source.path / name).is_file() for name in ("state.json", "dataset_info.json"))
    return is_folder or (
        {"obs", "indices"} <= source.names
        and ("acts" in source.names or source.names <= {*_FIELDS, "indices", "terminal", "infos"})
    )


def read(source: Source) -> Log:
    episodes = _from_folder(source) if source.path.is_dir() else _from_npz(source)
    for arrays in episodes:
        if "done" in arrays:  # `terminal`, which is set at time-outs too
            steps = len(arrays["observations"]) - 1
            arrays["done"] = (np.arange(steps) == steps - 1) & bool(arrays["done"])
    named = {f"Episode {i}": arrays for i, arrays in enumerate(episodes)}
    return Log.of_episodes(named, only_steps=True)


def _from_npz(source: Source) -> list[dict[str, Nested]]:
    arrays = source.arrays(*_FIELDS, "indices", "terminal")
    cuts = arrays["indices"].astype(np.int64)
    steps = len(arrays["acts"]) if "acts" in arrays else len(arrays["obs"]) - len(cuts) - 1
    if (np.diff(cuts, prepend=0, append=steps) < 0).any():
        raise ValueError("its indices do not split its actions")
    if len(arrays["obs"]) != steps + len(cuts) + 1:
        raise ValueError("it lacks one observation a step and one more an episode")
    shifted = cuts + np.arange(1, len(cuts) + 1)
    parts = {
        field: np.split(arrays[name], shifted if name == "obs" else cuts)
        for name, field in _FIELDS.items()
        if name in arrays
    }
    if "terminal" in arrays:
        parts["done"] = list(arrays["terminal"].ravel())
    return [{field: pieces[i] for field, pieces in parts.items()} for i in range(len(cuts) + 1)]


def _from_folder(source: Source) -> list[dict[str, Nested]]:
    ipc = require("pyarrow.ipc", "arrow")
    state = json.loads((source.path / "state.json").read_bytes())
    shards = [source.path / Path(entry["filename"]).name for entry in state["_data_files"]]
    source.settings.check_size(Declared(s.name, (s.stat().st_size // 4,), 4) for s in shards)
    episodes: list[dict[str, Nested]] = []
    for shard in shards:
        with reading(shard), shard.open("rb") as file:
            table = ipc.open_stream(file).read_all()
            table.validate(full=True)  # Arrow ends the process on an offset that leads nowhere
        if "obs" not in table.column_names:
            raise OnlookerError(
                f"Its columns are {', '.join(table.column_names)}, but imitation's include obs. "
                "Save the data as a table with one row a step."
            )
        for row in range(len(table)):
            episodes.append(
                {
                    field: to_numpy(f"{name} in episode {len(episodes)}", table[name][row].values)
                    for name, field in _FIELDS.items()
                    if name in table.column_names
                }
            )
            if "terminal" in table.column_names:
                episodes[-1]["done"] = table["terminal"][row].as_py()
    return episodes
