"""Policies and rewards as (states, actions) tables, for Discrete observations and actions."""

from typing import Any, Self

import numpy as np
from gymnasium import spaces
from scipy.special import log_softmax

from ...demos.spaces import space_from_json, space_to_json, width
from ...features import Transitions
from ..accel.network import Network
from .endings import Endings
from .normalizer import Normalizer
from .policy import Policy
from .reward import Contents, Reward

# Exact methods hold a number for each state, action and next state.
MOST_STATES = 500


def tabular_policy(
    observation_space: spaces.Space, action_space: spaces.Space, log_policy: np.ndarray
) -> Policy:
    """No hidden layer over one-hot observations: the weights are the table."""
    network = Network(log_policy.shape)
    network.layers[0][0][:] = log_policy
    return Policy(observation_space, action_space, network, Normalizer.identity(len(log_policy)))


def policy_table(policy: Policy) -> np.ndarray:
    """ln π(a|s) of any categorical policy over Discrete observations."""
    logits = policy.outputs(np.eye(width(policy.observation_space)))
    return log_softmax(logits.astype(np.float64), axis=1)


def table_index(steps: Transitions, action_space: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each step."""
    assert isinstance(action_space, spaces.Discrete)
    return steps.observations.argmax(axis=1), steps.actions.astype(np.int64) - action_space.start


class TabularReward(Reward):
    model = "tabular"

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, table: np.ndarray
    ) -> None:
        super().__init__(observation_space, action_space)
        self.table = table

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        return self.with_endings(self.table[table_index(steps, self.action_space)], steps)

    def set_endings(self, endings: Endings, shift: float = 0.0) -> None:
        self.table, self.endings = self.table + shift, endings

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "state_rewards": self.table.mean(axis=1).round(2).tolist()}

    def contents(self) -> Contents:
        return {"table": self.table, **self.ending_arrays()}, {
            "observation_space": space_to_json(self.observation_space),
            "action_space": space_to_json(self.action_space),
        }

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> Self:
        states, actions = (
            space_from_json(header[k]) for k in ("observation_space", "action_space")
        )
        return cls(states, actions, arrays["table"])
