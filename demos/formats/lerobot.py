"""LeRobot datasets, versions 2 and 3: Parquet files with one row a frame."""

import json
import re

import numpy as np

from ...errors import OnlookerError
from ..log import Log
from .arrow import declared_parquet, parquet_file, to_numpy
from .source import Source, choose_keys, dict_space


def recognizes(source: Source) -> bool:
    return (source.path / "meta" / "info.json").is_file()


def read(source: Source) -> Log:
    info = json.loads((source.path / "meta" / "info.json").read_bytes())
    pattern = re.sub(r"(\{[^}]*\})+", "*", info["data_path"])
    if pattern.startswith("/") or ".." in pattern:
        raise ValueError(f"its data_path {info['data_path']} leads out of the dataset")
    files = sorted(source.path.glob(pattern))
    if not files:
        raise OnlookerError(f"No file matches its data_path {pattern}. Download the data folder.")
    with parquet_file(files[0]) as file:
        present = file.schema_arrow.names
    numeric = [
        name
        for name, feature in info["features"].items()
        if name in present and feature["dtype"] not in ("image", "video", "string")
    ]
    offered = sorted(name for name in numeric if name.startswith("observation."))
    notes: list[str] = []
    keys = choose_keys(offered, offered, source.settings, notes)
    if "action" not in present:
        raise OnlookerError("It has no column `action`. Join the parts of the action into one.")
    optional = [name for name in ("frame_index", "next.reward") if name in present]
    names = [*keys, "action", "episode_index", *optional]
    source.settings.check_size(array for path in files for array in declared_parquet(path, names))

    parts = []
    for path in files:
        with parquet_file(path) as file:
            table = file.read(names)
        parts.append({name: to_numpy(f"{name} in {path.name}", table[name]) for name in names})
    columns = {name: np.concatenate([part[name] for part in parts]) for name in names}
    episode = columns["episode_index"].ravel()
    order = np.lexsort((columns.get("frame_index", episode).ravel(), episode))
    if len(order) != info.get("total_frames", len(order)):
        notes.append(f"This copy holds {len(order)} of the {info['total_frames']} frames listed.")
    observations = {key: columns[key][order] for key in keys}
    return Log(
        observations=observations if len(keys) > 1 else observations[keys[0]],
        observation_space=dict_space(observations) if len(keys) > 1 else None,
        actions=columns["action"][order],
        rewards=columns["next.reward"][order] if "next.reward" in columns else None,
        episode=episode[order],
        notes=notes,
    )
