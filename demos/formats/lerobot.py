"""LeRobot datasets, versions 2 and 3: Parquet files with one row a frame."""

import json
import re

import numpy as np

from ...errors import OnlookerError
from ..log import FLAGS, Log
from .arrow import declared_parquet, parquet_file, to_numpy
from .joining import natural
from .names import meaning
from .source import Source, choose_keys, dict_space


def recognizes(source: Source) -> bool:
    return (source.path / "meta" / "info.json").is_file()


def read(source: Source) -> Log:
    info = json.loads((source.path / "meta" / "info.json").read_bytes())
    pattern = re.sub(r"(\{[^}]*\})+", "*", info["data_path"])
    if pattern.startswith("/") or ".." in pattern:
        raise ValueError(f"its data_path {info['data_path']} leads out of the dataset")
    files = sorted(source.path.glob(pattern), key=lambda path: natural(str(path)))
    if not files:
        raise OnlookerError(f"No file matches its data_path {pattern}. Download the data folder.")
    with parquet_file(files[0]) as file:
        present = file.schema_arrow.names
    numeric = [
        name
        for name, feature in info["features"].items()
        if name in present and feature["dtype"] not in ("image", "video", "string")
    ]
    notes: list[str] = []
    keys, action = _observation_keys(numeric, source, notes), _column(present, "actions")
    if action is None and any(name.startswith("action") for name in present):
        raise OnlookerError(
            f"It has no column `action`, only {', '.join(present)}. Join the parts of the action "
            "into one."
        )
    optional = {role: name for role in ("rewards", *FLAGS) if (name := _column(present, role))}
    optional |= {"actions": action} if action else {}
    counters = [name for name in ("episode_index", "frame_index") if name in present]
    names = list(dict.fromkeys([*keys, *counters, *optional.values()]))
    source.settings.check_size(array for path in files for array in declared_parquet(path, names))

    parts = []
    for path in files:
        with parquet_file(path) as file:
            table = file.read(names)
        parts.append({name: to_numpy(f"{name} in {path.name}", table[name]) for name in names})
    columns = {name: np.concatenate([part[name] for part in parts]) for name in names}
    file_of = np.repeat(np.arange(len(parts)), [len(part[keys[0]]) for part in parts])
    episode, order = _episodes(columns, file_of, notes)
    if len(order) != info.get("total_frames", len(order)):
        notes.append(f"This copy holds {len(order)} of the {info['total_frames']} frames listed.")
    observations = {key: columns[key][order] for key in keys}
    return Log(
        observations=observations if len(keys) > 1 else observations[keys[0]],
        observation_space=dict_space(observations) if len(keys) > 1 else None,
        episode=episode[order],
        **{role: columns[name][order] for role, name in optional.items()},
        only_steps=True,
        notes=notes,
    )


def _column(names: list[str], role: str) -> str | None:
    known = [
        (m.rank, n) for n in names if (m := meaning(n.removeprefix("next."))) and m.role == role
    ]
    return min(known)[1] if known else None


def _observation_keys(numeric: list[str], source: Source, notes: list[str]) -> list[str]:
    usual = sorted(name for name in numeric if name.startswith("observation."))
    usual = usual or [name for name in [_column(numeric, "observations")] if name]
    if not usual and not source.settings.observation_keys:
        raise OnlookerError(
            f"None of its numeric columns ({', '.join(numeric)}) is named observation.* or state, "
            "and cameras are not read. Choose columns with --set observation_keys=A,B."
        )
    return choose_keys(numeric if source.settings.observation_keys else usual, usual, source, notes)


def _episodes(
    columns: dict[str, np.ndarray], file_of: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's episode, and the order of the rows."""
    episode = columns.get("episode_index", file_of).ravel()
    frame = columns.get("frame_index", np.arange(len(episode))).ravel()
    pairs = np.unique(np.c_[episode, frame], axis=0, return_inverse=True)[1].ravel()
    if pairs.max() + 1 < len(pairs):
        notes.append("An episode_index is used by several recordings, which were kept apart.")
        starts = np.append(True, (np.diff(episode) != 0) | (np.diff(frame) <= 0))
        episode = np.cumsum(starts)
    return episode, np.lexsort((frame, episode))
