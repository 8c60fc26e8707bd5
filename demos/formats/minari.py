"""Minari datasets, through Minari's own storage classes."""

import json
import os
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ...errors import OnlookerError, require
from ..demos import Demos
from ..log import Log
from ..reading import Declared
from ..spaces import space_to_json, unflatten, width
from .arrow import declared_parquet
from .header import apply_header, header_of
from .source import Source, declared_datasets

_HDF5_FILE = "main_data.hdf5"


def datasets_root() -> Path:
    # Minari's own function for this creates the folder.
    return Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari" / "datasets"))


def data_folder(path: Path) -> Path | None:
    """The `data` folder of the dataset that `path` is, or is part of."""
    for folder in (path / "data", path.parent if path.name == _HDF5_FILE else path):
        holds_episodes = (folder / _HDF5_FILE).exists() or (folder / "0").is_dir()
        if holds_episodes and (folder / "metadata.json").is_file():
            return folder
    return None


def recognizes(source: Source) -> bool:
    return data_folder(source.path) is not None


def read(source: Source) -> Log:
    folder = data_folder(source.path)
    assert folder is not None
    storages = require("minari.dataset.minari_storage", "minari").MinariStorage
    metadata = storages.read_raw_metadata(folder)
    if not {"observation_space", "action_space"} <= metadata.keys():
        # Minari would run the code that env_spec names in order to find them.
        raise OnlookerError("Its metadata lacks the spaces. Save it again with a current Minari.")
    require("h5py" if (folder / _HDF5_FILE).exists() else "pyarrow", "minari")
    require("PIL", "minari")
    storage = storages.read(folder)
    space_to_json(storage.observation_space)
    shape = (metadata["total_steps"], width(storage.observation_space))
    source.settings.check_size([Declared("observations", shape, 4)])
    source.settings.check_size(_declared(folder))

    header = metadata.get("onlooker")
    episodes = {}
    for index, episode in enumerate(storage.get_episodes(range(storage.total_episodes))):
        episodes[f"Episode {index}"] = {
            **{name: episode[name] for name in ("observations", "actions", "rewards")},
            "terminated": episode["terminations"],
            "truncated": episode["truncations"],
            **(_own_columns(episode["infos"], header["feature_names"]) if header else {}),
        }
    spec = json.loads(metadata.get("env_spec") or "{}")
    log = Log.of_episodes(episodes, time_limit=spec.get("max_episode_steps"))
    if len(log.actions) != metadata["total_steps"]:
        raise ValueError(f"it holds {len(log.actions)} of its {metadata['total_steps']} steps")
    # An id with a colon names a module to import.
    log.task = spec["id"] if spec and ":" not in spec["id"] else None
    log.observation_space, log.action_space = storage.observation_space, storage.action_space
    if header:
        apply_header(header, log)
    return log


def write(demos: Demos, path: Path, target: Path) -> list[str]:
    minari = require("minari", "minari")
    require("h5py", "minari")
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    path.mkdir()
    spec = gym.registry.get(demos.task or "")
    storage = MinariStorage.new(
        path / "data",
        demos.observation_space,
        demos.action_space,
        # A task that was registered with a class or function cannot be written as JSON.
        spec if spec and isinstance(spec.entry_point, str) else None,
        jpeg_encoding=False,
    )
    order = np.argsort(demos.episode, kind="stable")
    episodes = np.split(order, np.flatnonzero(np.diff(demos.episode[order])) + 1)
    storage.update_episodes(EpisodeBuffer(**_episode(demos, rows)) for rows in episodes)
    name = _dataset_id(target)
    storage.update_metadata(
        {"dataset_id": name, "minari_version": minari.__version__, "onlooker": header_of(demos)}
    )
    notes = [f"Its dataset id is {name}."]
    if demos.rewards is None:
        notes.append("The demos have no rewards. Minari needs them, so zeros were written.")
    if not demos.has_next.all():
        notes.append("An unknown final observation repeats the one before: see infos['has_next'].")
    inner = np.concatenate([rows[:-1] for rows in episodes])
    following = np.concatenate([rows[1:] for rows in episodes])
    differs = (demos.next_observations[inner] != demos.observations[following]).any(axis=1)
    if lost := (differs & demos.has_next[inner]).sum():
        notes.append(f"{lost} next observations differ from the following step's, and are lost.")
    return notes


def _declared(folder: Path) -> list[Declared]:
    if (folder / _HDF5_FILE).exists():
        with require("h5py", "minari").File(folder / _HDF5_FILE, "r") as file:
            return list(declared_datasets(file))
    return [array for part in folder.glob("*/*.parquet") for array in declared_parquet(part)]


def _episode(demos: Demos, rows: np.ndarray) -> dict[str, Any]:
    seen = np.vstack([demos.observations[rows], demos.next_observations[rows[-1:]]])
    extras = {"stage": demos.stage, "has_next": demos.has_next, "features": demos.features}
    # Minari's infos start with the one from the reset.
    padded = np.append(rows[:1], rows)
    space = demos.action_space
    return {
        "observations": unflatten(demos.observation_space, seen),
        "actions": demos.actions[rows].reshape(len(rows), *space.shape or ()),
        "rewards": np.zeros(len(rows)) if demos.rewards is None else demos.rewards[rows],
        "terminations": demos.terminated[rows],
        "truncations": demos.truncated[rows],
        "infos": {name: column[padded] for name, column in extras.items() if column is not None},
    }


def _own_columns(infos: dict[str, np.ndarray], feature_names: list[str]) -> dict[str, Any]:
    features = {name: infos["features"][1:, i] for i, name in enumerate(feature_names)}
    columns = {"stage": infos["stage"][1:], "has_next": infos["has_next"][1:]}
    return {**columns, "features": features or None}


def _dataset_id(target: Path) -> str:
    """The id under which `minari.load_dataset` finds it, once it lies in Minari's folder."""
    root, place = datasets_root().resolve(), target.resolve()
    name = place.relative_to(root).as_posix() if place.is_relative_to(root) else place.name
    name = "".join(c if c.isalnum() or c in "-_/" else "-" for c in name)
    return name if name.rpartition("-v")[2].isdecimal() and "-v" in name else f"{name}-v0"
