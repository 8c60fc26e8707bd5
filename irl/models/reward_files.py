"""Saving and loading every kind of reward."""

import hashlib
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ...demos.files import read_arrays, reading, write_arrays
from ...demos.origin import Origin
from ...demos.spaces import width
from ...errors import OnlookerError
from .linear_reward import LinearReward
from .network_reward import NetworkReward
from .reward import LogProbabilityReward, Reward
from .tabular import TabularReward

REWARD_FILE = "reward.safetensors"
_MODELS = {
    cls.model: cls for cls in (LinearReward, NetworkReward, LogProbabilityReward, TabularReward)
}


def write_reward(reward: Reward, folder: Path, origin: Origin | None = None) -> None:
    if type(reward) not in _MODELS.values():
        raise OnlookerError(
            f"A {type(reward).__name__} cannot be stored. "
            "Have the method return an onlooker.linear_reward."
        )
    arrays, header = reward.contents()
    header = {"model": reward.model, **header, "origin": asdict(origin or reward.origin)}
    write_arrays(folder / REWARD_FILE, arrays, header)


def reward_checksum(folder: Path) -> str:
    return hashlib.sha256((folder / REWARD_FILE).read_bytes()).hexdigest()[:16]


def read_reward(path: Path) -> Reward:
    with reading(path):
        arrays, header = read_arrays(path)
        reward = _MODELS[header["model"]].from_contents(arrays, header)
        reward.origin = Origin(**header.get("origin", {}))
        # One step shows whether the header fits the arrays.
        seen = np.zeros((1, width(reward.observation_space)), np.float32)
        step = reward.transitions(seen, [reward.action_space.sample()], seen, [False])
        reward.values(*step, np.zeros((1, len(reward.feature_names)), np.float32))
        return reward
