"""What both reward wrappers do with a step."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...demos.files import PathLike
from ...demos.spaces import check_spaces
from ..envs.info import numbers_in, stack_numbers
from ..loading import load_reward, name_of
from ..models.reward import Reward

TRUE_REWARD = "true_reward"


def open_reward(source: PathLike | Reward, features: str | Callable | None, env: Any) -> Reward:
    reward = source if isinstance(source, Reward) else load_reward(source, features=features)
    check_spaces(f"The reward {name_of(source)}", reward, "the environment", env)
    return reward


def pay(
    reward: Reward,
    observations: np.ndarray,
    actions: np.ndarray,
    reached: np.ndarray,
    terminated: Any,
    infos: Sequence[Mapping[str, Any]],
) -> np.ndarray:
    steps, sampled = reward.transitions(observations, actions, reached, terminated)
    if reward.feature_names:
        steps = steps._replace(info=stack_numbers([numbers_in(info) for info in infos]))
    return reward.on_steps(steps, sampled)
