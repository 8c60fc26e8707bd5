"""A reward as an ONNX model. Each function mirrors the `values` of its kind of reward."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...demos.spaces import width
from ...errors import OnlookerError
from ...features import rbf
from ...features.generic import Term
from ..models.linear_reward import LinearReward
from ..models.network_reward import NetworkReward
from ..models.reward import LogProbabilityReward, Reward
from ..models.tabular import TabularReward
from .onnx_graph import Graph
from .onnx_policy import first_action, policy_outputs


class Inputs(NamedTuple):
    """The names of a step's parts in the graph."""

    observations: str
    actions: str  # as given
    action_rows: str  # clipped, or one-hot
    next_observations: str
    terminated: str
    features: str | None


def write_reward_onnx(reward: Reward, path: Path) -> list[str]:
    """The arguments of `reward(...)`, by the same names, to `rewards`."""
    if type(reward) not in _REWARDS:
        raise OnlookerError(
            f"A {type(reward).__name__} has no ONNX form. Use it through onlooker.RewardWrapper."
        )
    graph, size, space = Graph(), width(reward.observation_space), reward.action_space
    seen = graph.input("observations", np.float32, size)
    if isinstance(space, spaces.Box):
        actions = graph.input("actions", np.float32, width(space))
        rows = graph.clip(actions, space.low.ravel(), space.high.ravel())
    else:
        actions = graph.input("actions", np.int64)
        choices = first_action(reward.action_space) + np.arange(width(space))
        rows = graph.cast(graph("Equal", graph("Unsqueeze", actions, [1]), choices), np.float32)
    reached = graph.input("next_observations", np.float32, size)
    terminated = graph.input("terminated", np.bool_)
    features, notes = None, []
    if reward.feature_source == "rbf":
        features = _bumps(graph, reached, rows)
    elif names := reward.feature_names:
        features = graph.input("features", np.float32, len(names))
        notes.append(f"The input `features` has the columns {', '.join(names)}.")
    inputs = Inputs(seen, actions, rows, reached, terminated, features)
    graph.save(path, _REWARDS[type(reward)](graph, reward, inputs), "rewards", np.float32)
    return notes


def _bumps(graph: Graph, reached: str, actions: str) -> str:
    """Reacher's features, which its observations determine."""
    offset = graph("Slice", reached, [rbf.OFFSET.start], [rbf.OFFSET.stop], [1])
    apart = graph("Sub", graph("Unsqueeze", offset, [1]), rbf.CENTRES)
    squares = graph("ReduceSum", graph("Mul", apart, apart), [2], keepdims=0)
    bumps = graph("Exp", graph("Div", squares, -2 * rbf.WIDTH**2))
    return graph("Concat", bumps, graph("ReduceSum", graph("Mul", actions, actions), [1]), axis=1)


def _log_probability(graph: Graph, reward: LogProbabilityReward, inputs: Inputs) -> str:
    policy, shift = reward.policy, float(reward.shift)
    outputs = policy_outputs(graph, policy, inputs.observations)
    if policy.discrete:
        chosen = graph(
            "Unsqueeze", graph("Sub", inputs.actions, first_action(reward.action_space)), [1]
        )
        terms = graph("GatherElements", graph("LogSoftmax", outputs, axis=1), chosen, axis=1)
    else:
        z = graph("Mul", graph("Sub", inputs.actions, outputs), np.exp(-policy.log_std))
        terms = graph("Mul", graph("Mul", z, z), -0.5)
        shift -= float(policy.log_std.sum()) + 0.5 * math.log(2 * math.pi) * len(policy.log_std)
    return graph("Where", inputs.terminated, 0.0, graph("Add", graph.row_sums(terms), shift))


def _linear(graph: Graph, reward: LinearReward, inputs: Inputs) -> str:
    total = graph("Mul", graph.cast(inputs.terminated, np.float32), 0.0)
    for term, weight in zip(reward.terms, reward.weights, strict=True):
        total = graph("Add", total, graph("Mul", _term(graph, reward, term, inputs), weight))
    return total


def _term(graph: Graph, reward: Reward, term: Term, inputs: Inputs) -> str:
    def pick(rows: str, at: int | list[int] = term.at) -> str:
        return graph("Gather", rows, at, axis=1)

    def square(values: str) -> str:
        return graph("Mul", values, values)

    reached, actions = inputs.next_observations, inputs.action_rows
    match term.kind:
        case "feature" if inputs.features:
            return pick(inputs.features)
        case "alive":
            return graph.cast(graph("Not", inputs.terminated), np.float32)
        case "linear":
            return pick(reached)
        case "distance":
            return graph("Abs", graph("Sub", pick(reached), float(term.knot)))
        case "square":
            return square(pick(reached))
        case "norm":
            return graph("Sqrt", graph.row_sums(square(pick(reached, [term.at, term.at + 1]))))
        case "action_norm":
            return graph.row_sums(square(actions))
        case "action_square":
            return square(pick(actions))
        case "action":
            return pick(actions, term.at - first_action(reward.action_space))
    raise OnlookerError(
        f"A term of kind {term.kind!r} has no ONNX form. Use the reward through RewardWrapper."
    )


def _network(graph: Graph, reward: NetworkReward, inputs: Inputs) -> str:
    rows = inputs.features or inputs.next_observations
    if not (inputs.features or reward.state_only):
        rows = graph("Concat", rows, inputs.action_rows, axis=1)
    rows = graph.standardize(reward.normalizer, rows)
    mean = graph.row_sums(graph("Mean", *(graph.network(each, rows) for each in reward.networks)))
    return graph("Where", inputs.terminated, 0.0, graph("Add", mean, float(reward.shift)))


def _tabular(graph: Graph, reward: TabularReward, inputs: Inputs) -> str:
    by_action = graph("MatMul", inputs.observations, reward.table.astype(np.float32))
    return graph.row_sums(graph("Mul", by_action, inputs.action_rows))


_REWARDS: dict[type, Callable[[Graph, Any, Inputs], str]] = {
    LinearReward: _linear,
    LogProbabilityReward: _log_probability,
    NetworkReward: _network,
    TabularReward: _tabular,
}
