"""Policies and rewards as ONNX models on raw, flat float32 observations."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...demos.spaces import width
from ...errors import OnlookerError
from .onnx_graph import Graph
from .policy import HeadedPolicy, Policy
from .reward import LogProbabilityReward, Reward


class Inputs(NamedTuple):
    """The names of a reward's inputs in its graph."""

    observations: str
    actions: str
    next_observations: str
    terminated: str
    features: str | None


def write_policy_onnx(policy: Policy, path: Path) -> list[str]:
    """`observations` to the `actions` of `predict(deterministic=True)`."""
    graph, space = Graph(), policy.action_space
    seen = graph.input("observations", np.float32, width(policy.observation_space))
    outputs = _outputs(graph, policy, seen)
    if not isinstance(space, spaces.Box):
        chosen = graph("Add", graph("ArgMax", outputs, axis=1, keepdims=0), policy.first_action)
        graph.save(path, chosen, "actions", np.int64)
        return []
    if isinstance(policy, HeadedPolicy) and (head := policy.head).low:
        outputs = graph("Slice", outputs, [0], [len(head.low)], [1])
        if head.mean_limit:
            outputs = graph.clip(outputs, -head.mean_limit, head.mean_limit)
        half = np.subtract(head.high, head.low) / 2
        outputs = graph("Add", graph("Mul", graph("Tanh", outputs), half), half + head.low)
    clipped = graph.clip(outputs, space.low.ravel(), space.high.ravel())
    graph.save(path, clipped, "actions", np.float32, width(space))
    return []


def write_reward_onnx(reward: Reward, path: Path) -> list[str]:
    """The arguments of `reward(...)`, by the same names, to `rewards`."""
    if type(reward) not in _REWARDS:
        raise OnlookerError(
            f"A {type(reward).__name__} has no ONNX form. Use it through onlooker.RewardWrapper."
        )
    graph, size = Graph(), width(reward.observation_space)
    discrete = isinstance(reward.action_space, spaces.Discrete)
    names = reward.feature_names
    inputs = Inputs(
        graph.input("observations", np.float32, size),
        graph.input("actions", np.int64)
        if discrete
        else graph.input("actions", np.float32, width(reward.action_space)),
        graph.input("next_observations", np.float32, size),
        graph.input("terminated", np.bool_),
        graph.input("features", np.float32, len(names)) if names else None,
    )
    graph.save(path, _REWARDS[type(reward)](graph, reward, inputs), "rewards", np.float32)
    return [f"The input `features` has the columns {', '.join(names)}."] if names else []


def _outputs(graph: Graph, policy: Policy, observations: str) -> str:
    return graph.network(policy.network, graph.standardize(policy.normalizer, observations))


def _log_probability(graph: Graph, reward: LogProbabilityReward, inputs: Inputs) -> str:
    policy, shift = reward.policy, float(reward.shift)
    outputs = _outputs(graph, policy, inputs.observations)
    if policy.discrete:
        chosen = graph("Unsqueeze", graph("Sub", inputs.actions, policy.first_action), [1])
        terms = graph("GatherElements", graph("LogSoftmax", outputs, axis=1), chosen, axis=1)
    else:
        z = graph("Mul", graph("Sub", inputs.actions, outputs), np.exp(-policy.log_std))
        terms = graph("Mul", graph("Mul", z, z), -0.5)
        shift -= float(policy.log_std.sum()) + 0.5 * math.log(2 * math.pi) * len(policy.log_std)
    return graph("Where", inputs.terminated, 0.0, graph("Add", graph.row_sums(terms), shift))


_REWARDS: dict[type, Callable[[Graph, Any, Inputs], str]] = {
    LogProbabilityReward: _log_probability,
}
