"""What both reward wrappers do with a step."""

import logging
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..envs.info import numbers_in, stack_numbers
from ..loading import open_reward
from ..models.reward import Reward
from ..recording.surroundings import Surroundings

TRUE_REWARD = "true_reward"

log = logging.getLogger(__name__)


def reward_for(
    env: Any, surroundings: Surroundings, source: Any, features: str | Callable | None, network: Any
) -> Reward:
    for name in surroundings.wrappers:
        if name.startswith(("NormalizeObservation", "Rescale", "TransformObservation")):
            log.warning(
                "The wrapper %s lies beneath the reward. Unless the reward was recovered with it, "
                "put it above.",
                name,
            )
    target = SimpleNamespace(
        name="the environment",
        observation_space=env.observation_space,
        action_space=env.action_space,
        origin=surroundings.origin,
    )
    return open_reward(source, target, features, network)


def rewards_of(
    reward: Reward,
    obs: np.ndarray,
    actions: np.ndarray,
    next_obs: np.ndarray,
    terminated: Any,
    infos: Sequence[Mapping[str, Any]],
) -> np.ndarray:
    steps, sampled = reward.transitions(obs, actions, next_obs, terminated)
    info = stack_numbers([numbers_in(info) for info in infos])
    return reward.on_steps(steps._replace(info=info), sampled)
