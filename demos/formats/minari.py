"""Minari datasets, which Minari's own storage classes read."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from ...errors import OnlookerError, require
from ..demos import Demos
from ..files import reading
from ..frames import pieces
from ..log import OBSERVED, Log
from ..reading import Declared, own_kwargs
from ..spaces import space_to_json, unflatten, width
from .arrow import declared_parquet
from .flat import bounds_notes, writing_hdf5
from .header import apply_header, header_of
from .source import Source, choose_keys, declared_datasets

_HDF5_FILE = "main_data.hdf5"


def datasets_root() -> Path:
    # Minari's own function for this creates the folder.
    return Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari" / "datasets"))


def data_folder(path: Path) -> Path | None:
    """The `data` folder of the dataset that `path` is, or is part of."""
    for folder in (path / "data", path.parent if path.name == _HDF5_FILE else path):
        is_arrow = (folder / "0").is_dir() and (folder / "metadata.json").is_file()
        if is_arrow or (folder / _HDF5_FILE).exists():
            return folder
    return None


def recognizes(source: Source) -> bool:
    return data_folder(source.path) is not None


def read(source: Source) -> Log:
    folder = data_folder(source.path)
    assert folder is not None
    metadata = _metadata(folder)
    if not {"observation_space", "action_space"} <= metadata.keys():
        # Minari would run the code that env_spec names in order to find them.
        raise OnlookerError("Its metadata lacks the spaces. Save it again with a current Minari.")
    storage = _storage(folder, metadata)
    space = _in_order(storage.observation_space, json.loads(metadata["observation_space"]))
    text = [k for k, part in getattr(space, "items", tuple)() if isinstance(part, gym.spaces.Text)]
    numeric = (
        gym.spaces.Dict([(k, v) for k, v in space.items() if k not in text]) if text else space
    )
    space_to_json(numeric)
    shape = (metadata["total_steps"], width(numeric))
    source.settings.check_size([Declared("observations", shape, 4)])
    source.settings.check_size(_declared(folder))

    header = metadata.get("onlooker")
    episodes = {}
    for index, episode in enumerate(storage.get_episodes(range(metadata["total_episodes"]))):
        if text:
            episode["observations"] |= {
                key: np.array(episode["observations"][key], str) for key in text
            }
        episodes[f"Episode {index}"] = {
            **{name: episode[name] for name in ("observations", "actions", "rewards")},
            "terminated": episode["terminations"],
            "truncated": episode["truncations"],
            **(_own_columns(episode, header["feature_names"]) if header else {}),
        }
    spec = json.loads(metadata.get("env_spec") or "{}") or {}
    log = Log.of_episodes(episodes, time_limit=spec.get("max_episode_steps"), only_steps=True)
    if len(log.actions) != metadata["total_steps"]:
        raise ValueError(f"it holds {len(log.actions)} of its {metadata['total_steps']} steps")
    log.observation_space, log.action_space = space, storage.action_space
    # An id with a colon names a module to import.
    if spec and ":" not in spec["id"]:
        log.task, log.env_kwargs = spec["id"], own_kwargs(spec["id"], spec.get("kwargs") or {})
    if header:
        apply_header(header, log)
        return log
    if wrappers := [wrapper["name"] for wrapper in spec.get("additional_wrappers") or ()]:
        log.notes.append(f"It was recorded under the wrappers {', '.join(wrappers)}.")
    if isinstance(space, gym.spaces.Dict) and source.settings.observation_keys:
        keys = choose_keys(space, [], source, log.notes)
        log.observation_space = gym.spaces.Dict([(key, space[key]) for key in keys])
        for name in OBSERVED:
            setattr(log, name, {key: getattr(log, name)[key] for key in keys})
    return log


def write(demos: Demos, path: Path, target: Path) -> list[str]:
    minari = require("minari", "minari")
    require("h5py", "minari")
    from minari.dataset.minari_storage import MinariStorage

    name, notes = _dataset_id(target)
    path.mkdir()
    storage = MinariStorage.new(
        path / "data",
        demos.observation_space,
        demos.action_space,
        _env_spec(demos, notes),
        jpeg_encoding=False,
    )
    order = np.argsort(demos.episode, kind="stable")
    episodes = np.split(order, np.flatnonzero(np.diff(demos.episode[order])) + 1)
    with writing_hdf5(path / "data" / _HDF5_FILE, "minari") as file:
        for index, rows in enumerate(episodes):
            _store(file, f"episode_{index}", _episode(demos, rows))
            file[f"episode_{index}"].attrs.update(id=index, total_steps=len(rows))
    storage.update_metadata(
        {
            "dataset_id": name,
            "minari_version": minari.__version__,
            "total_episodes": len(episodes),
            "total_steps": demos.steps,
            "dataset_size": storage.get_size(),
            "onlooker": header_of(demos),
        }
    )
    if demos.rewards is None:
        notes.append("The demos have no rewards. Minari needs them, so zeros were written.")
    if demos.ended.sum() < len(episodes):
        notes.append("Unfinished episodes end in a truncation, and are marked in their infos.")
    notes += bounds_notes(demos)
    if not demos.has_next.all():
        notes.append("An unknown final observation repeats the one before: see infos['has_next'].")
    inner = np.concatenate([rows[:-1] for rows in episodes])
    following = np.concatenate([rows[1:] for rows in episodes])
    lost = 0
    for part in pieces(demos.observations):
        differs = demos.next_observations[inner[part]] != demos.observations[following[part]]
        lost += int((differs.any(axis=1) & demos.has_next[inner[part]]).sum())
    if lost:
        notes.append(f"{lost} next observations differ from the following step's, and are lost.")
    return notes


def _metadata(folder: Path) -> dict[str, Any]:
    if (folder / "metadata.json").is_file():
        with reading(folder / "metadata.json"):
            return json.loads((folder / "metadata.json").read_bytes())
    # Before version 0.5, Minari kept it in the HDF5 file.
    with require("h5py", "minari").File(folder / _HDF5_FILE, "r") as file:
        if "total_steps" not in file.attrs:
            raise OnlookerError("This Minari dataset lacks its metadata.json. Restore that file.")
        return {"jpeg_encoding": False, **file.attrs}


def _storage(folder: Path, metadata: dict[str, Any]) -> Any:
    require("minari", "minari")
    require("h5py" if (folder / _HDF5_FILE).exists() else "pyarrow", "minari")
    from minari.dataset._storages import get_minari_storage
    from minari.serialization import deserialize_space

    both = [deserialize_space(metadata[f"{name}_space"]) for name in ("observation", "action")]
    storage = get_minari_storage(metadata.get("data_format", "hdf5"))
    return storage(folder, *both, jpeg_encoding=bool(metadata.get("jpeg_encoding", True)))


def _in_order(space: Any, stored: dict[str, Any]) -> Any:
    """Minari stores the keys of a Dict in their order, and sorts them when it reads them."""
    if not isinstance(space, gym.spaces.Dict):
        return space
    return gym.spaces.Dict([(k, _in_order(space[k], v)) for k, v in stored["subspaces"].items()])


def _env_spec(demos: Demos, notes: list[str]) -> EnvSpec | None:
    """That of the task as it was recorded."""
    spec = gym.registry.get((demos.task or "").rpartition(":")[2])
    # A task that was registered with a class or function cannot be written as JSON.
    if spec is None or not isinstance(spec.entry_point, str):
        return None
    if demos.env_kwargs is None:
        notes.append(f"The demos do not know their env_kwargs, so those of {spec.id} were written.")
    if demos.true_reward:
        notes.append(f"The rewards are those of {demos.true_reward}, which Minari cannot rebuild.")
    return replace(
        spec,
        kwargs={**spec.kwargs, **(demos.env_kwargs or {})},
        max_episode_steps=demos.time_limit or spec.max_episode_steps,
    )


def _store(group: Any, name: str, values: Any) -> None:
    if isinstance(values, tuple):
        values = {f"_index_{index}": part for index, part in enumerate(values)}
    if not isinstance(values, dict):
        group[name] = values
        return
    inner = group.create_group(name)
    for key, part in values.items():
        _store(inner, key, part)


def _declared(folder: Path) -> list[Declared]:
    if (folder / _HDF5_FILE).exists():
        with require("h5py", "minari").File(folder / _HDF5_FILE, "r") as file:
            return list(declared_datasets(file))
    return [array for part in folder.glob("*/*.parquet") for array in declared_parquet(part)]


def _episode(demos: Demos, rows: np.ndarray) -> dict[str, Any]:
    observations = np.vstack([demos.observations[rows], demos.next_observations[rows[-1:]]])
    extras = {"stage": demos.stage, "has_next": demos.has_next, "features": demos.features}
    # Readers that join Minari's episodes find their ends by the flags.
    unfinished = (rows == rows[-1]) & ~(demos.terminated[rows] | demos.truncated[rows])
    padded = np.append(rows[:1], rows)  # Minari's infos start with the one from the reset
    infos = {name: column[padded] for name, column in extras.items() if column is not None}
    space = demos.action_space
    actions = demos.actions[rows].reshape(len(rows), *space.shape or ())
    return {
        "observations": unflatten(demos.observation_space, observations),
        "actions": actions if isinstance(space, gym.spaces.Box) else actions.astype(space.dtype),
        "rewards": np.zeros(len(rows)) if demos.rewards is None else demos.rewards[rows],
        "terminations": demos.terminated[rows],
        "truncations": demos.truncated[rows] | unfinished,
        "infos": {**infos, "unfinished": np.append(False, unfinished)},
    }


def _own_columns(episode: dict[str, Any], feature_names: list[str]) -> dict[str, Any]:
    infos = episode["infos"]
    features = {name: infos["features"][1:, i] for i, name in enumerate(feature_names)}
    columns = {"stage": infos["stage"][1:], "has_next": infos["has_next"][1:]}
    if "unfinished" in infos:
        columns["truncated"] = episode["truncations"] & ~infos["unfinished"][1:]
    return {**columns, "features": features or None}


def _dataset_id(target: Path) -> tuple[str, list[str]]:
    """The id under which `minari.load_dataset` finds it, and a note that says so."""
    root, place = datasets_root().resolve(), target.resolve()
    is_inside = place.is_relative_to(root)
    given = place.relative_to(root).as_posix() if is_inside else place.name
    name = re.sub(r"[^\w/-]", "-", given)
    name = re.sub(r"^(\w)/(?=[^/]*$)", r"\1_/", name)  # a namespace has two letters at least
    name = name if re.fullmatch(r".*[^/]-v\d+", name) else f"{name}-v0"
    if not is_inside:
        return name, [f"Its dataset id is {name}. Minari finds it once it lies at {root / name}."]
    if name != given:
        raise OnlookerError(
            "Minari finds a dataset by the name of its folder, which must be an id with a "
            f"version. Pass --out {root / name}."
        )
    return name, [f"Its dataset id is {name}."]
