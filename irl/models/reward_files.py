"""Saving and loading every kind of reward."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ...demos.files import read_arrays, reading, write_arrays
from ...demos.origin import Origin
from ...demos.spaces import width
from ...errors import OnlookerError
from .coded_reward import CodedReward
from .density_reward import DensityReward
from .endings import Endings
from .guided_reward import GuidedReward
from .linear_reward import LinearReward
from .network_reward import NetworkReward
from .progress_reward import ProgressReward
from .residual_reward import ResidualReward
from .reward import LogProbabilityReward, ReorderedReward, Reward, RewardInputs
from .tabular import TabularReward
from .torch_reward import TorchReward
from .user_networks import warn_unless_rebuilt

REWARD_FILE = "reward.safetensors"
_BUILT_IN = {
    cls.model: cls
    for cls in (
        LinearReward,
        CodedReward,
        NetworkReward,
        DensityReward,
        ResidualReward,
        GuidedReward,
        ProgressReward,
        LogProbabilityReward,
        TabularReward,
    )
}


def write_reward(reward: Reward, folder: Path, origin: Origin | None = None) -> None:
    if isinstance(reward, ReorderedReward):
        reward = reward.reward
    if type(reward) not in (*_BUILT_IN.values(), TorchReward):
        raise OnlookerError(
            f"A {type(reward).__name__} cannot be stored. Have the method return an "
            "onlooker.TorchReward or an onlooker.linear_reward."
        )
    if isinstance(reward, TorchReward):
        warn_unless_rebuilt(reward.check_round_trip)
    arrays, header = reward.contents()
    header = {"model": reward.model, **header, "origin": asdict(origin or reward.origin)}
    write_arrays(folder / REWARD_FILE, arrays, header)


def read_reward(path: Path, network: Any = None) -> Reward:
    """`network` names the user's module again, if the file holds one. See `restore_network`."""
    with reading(path):
        arrays, header = read_arrays(path)
        reward: Reward
        if header["model"] == TorchReward.model:
            reward = TorchReward.from_contents(arrays, header, network)
        else:
            reward = _BUILT_IN[header["model"]].from_contents(arrays, header)
        reward.origin = Origin(**header.get("origin", {}))
        reward.endings = Endings.from_arrays(arrays)
        # One step shows whether the header fits the arrays. A user's module may not take zeros.
        obs = np.zeros((1, width(reward.observation_space)), np.float32)
        steps, actions = reward.transitions(obs, [reward.action_space.sample()], obs, [True])
        reward.with_endings(np.zeros(1), steps)
        if not isinstance(reward, TorchReward):
            reward.values(steps, actions, np.zeros((1, len(reward.feature_names)), np.float32))
        return reward


def describe_reward(path: Path) -> dict[str, Any]:
    """The reward's summary, which needs no class of the user's."""
    with reading(path):
        arrays, header = read_arrays(path)
        if header["model"] == TorchReward.model:
            outline = Reward(*RewardInputs.from_json(header["inputs"]))
            outline.endings = Endings.from_arrays(arrays)
            own = {key: header[key] for key in ("model", "network", "network_kwargs")}
            return outline.summary() | own
    return read_reward(path).summary()
