"""robomimic's HDF5 files: one group a demonstration, with a dict of observations."""

import json
from typing import Any

import gymnasium as gym
import numpy as np

from ...errors import OnlookerError, unknown
from ..log import Log, length
from ..reading import own_kwargs
from .source import Source, choose_keys, dict_space, numbered, read_datasets


def recognizes(source: Source) -> bool:
    if source.hdf5 is None or not hasattr(source.hdf5.get("data"), "keys"):
        return False
    data = source.hdf5["data"]
    names = numbered(data, "demo_")
    # Demonstrations with one array of observations are read as any groups are.
    return (
        bool(names)
        and "observations" not in data[names[0]]
        and not hasattr(data[names[0]].get("obs"), "shape")
    )


def read(source: Source) -> Log:
    data = source.hdf5["data"]
    names = numbered(_split(source) if source.setting("split") else data, "demo_")
    if not names:
        raise OnlookerError("That split holds no demonstrations. Choose another.")
    if "obs" not in data[names[0]]:
        raise OnlookerError(
            "It holds simulator states but no observations. "
            "Add them with robomimic's dataset_states_to_obs.py."
        )
    offered = data[names[0]]["obs"]
    vectors = sorted(key for key in offered if offered[key].ndim <= 2)
    notes = ["An episode counts as terminated if its last step has `dones` set."]
    keys = choose_keys(offered, vectors, source, notes)
    episodes = read_datasets({name: _datasets(data[name], keys) for name in names}, source.settings)
    for arrays in episodes.values():
        # `dones` marks success, which may last for many steps.
        steps = length(arrays.get("actions", arrays["observations"]))
        dones = arrays.pop("dones", np.zeros(steps)).ravel() != 0
        arrays["terminated"] = dones & (np.arange(len(dones)) == len(dones) - 1)
    log = Log.of_episodes(episodes, notes=notes, only_steps=True)
    _read_task(json.loads(data.attrs.get("env_args", "{}")), log, source)
    log.observation_space = dict_space(log.observations)
    return log


def _read_task(arguments: dict[str, Any], log: Log, source: Source) -> None:
    name, kwargs = arguments.get("env_name"), arguments.get("env_kwargs") or {}
    if not kwargs.get("ignore_done"):
        log.time_limit = kwargs.get("horizon")
    if name in gym.registry:
        log.task, log.env_kwargs = name, own_kwargs(name, kwargs)
    elif name and source.task and name.casefold() not in source.task.name.casefold():
        log.notes.append(f"The data was recorded on {name}, and is used for {source.task.name}.")


def _split(source: Source) -> list[str]:
    masks = source.hdf5.get("mask", {})
    if source.settings.split not in masks:
        raise unknown("split", source.settings.split, masks)
    return [name.decode() for name in read_datasets(masks[source.settings.split], source.settings)]


def _datasets(demo: Any, keys: list[str]) -> dict[str, Any]:
    found = {name: demo[name] for name in ("actions", "rewards", "dones") if name in demo}
    for name, field in (("obs", "observations"), ("next_obs", "next_observations")):
        if name in demo:
            found[field] = {key: demo[name][key] for key in keys}
    return found
