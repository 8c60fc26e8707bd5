"""A reward as an ONNX model. Each function mirrors the `values` of its kind of reward."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...demos.spaces import Choices, action_shape, width
from ...errors import OnlookerError
from ...features import rbf
from ...features.generic import Term
from ..models.endings import Endings
from ..models.guided_reward import GuidedReward
from ..models.linear_reward import LinearReward
from ..models.network_reward import NetworkReward
from ..models.policy import Policy
from ..models.progress_reward import ProgressReward
from ..models.residual_reward import ResidualReward
from ..models.reward import LogProbabilityReward, ReorderedReward, Reward
from ..models.tabular import TabularReward
from ..models.torch_reward import TorchReward, module_inputs
from .onnx_graph import Graph
from .onnx_policy import policy_outputs
from .probes import probe_actions, probe_rows


class Inputs(NamedTuple):
    """The names of a step's parts in the graph."""

    observations: str
    actions: str  # as given, one row a step
    action_rows: str  # clipped, or one-hot
    next_observations: str
    terminated: str
    features: str | None


def write_reward_onnx(reward: Reward, path: Path) -> list[str]:
    """The arguments of `reward(...)`, by the same names, to `rewards`."""
    graph, size, space = Graph(), width(reward.observation_space), reward.action_space
    inner = reward.reward if isinstance(reward, ReorderedReward) else reward
    is_encoded = isinstance(inner, NetworkReward) and inner.networks[0].reserved
    if type(inner) not in _REWARDS or is_encoded:
        raise OnlookerError(
            f"A {type(inner).__name__}{' of images' * bool(is_encoded)} has no ONNX form. "
            "Use it through onlooker.RewardWrapper."
        )
    obs = graph.input("observations", np.float32, size)
    if choices := Choices.of(space):
        actions = graph.input("actions", np.int64, *action_shape(space))
        actions = graph("Reshape", actions, [-1, len(choices.counts)])
        is_buttons = isinstance(space, spaces.MultiBinary)
        rows = graph.cast(actions, np.float32) if is_buttons else _one_hot(graph, choices, actions)
    else:
        assert isinstance(space, spaces.Box)
        actions = graph.input("actions", np.float32, width(space))
        rows = graph.clip(actions, space.low.ravel(), space.high.ravel())
    next_obs = graph.input("next_observations", np.float32, size)
    if isinstance(reward, ReorderedReward):
        obs, next_obs = (graph("Gather", each, reward.order, axis=1) for each in (obs, next_obs))
    terminated = graph.input("terminated", np.bool_)
    features, notes = None, []
    if inner.feature_source == "rbf":
        features = _rbf_features(graph, next_obs, rows)
    elif names := inner.feature_names:
        features = graph.input("features", np.float32, len(names))
        notes.append(f"The input `features` has the columns {', '.join(names)}.")
    inputs = Inputs(obs, actions, rows, next_obs, terminated, features)
    rewards = _REWARDS[type(inner)](graph, inner, inputs)
    if inner.endings is not None:
        ending = _ending(graph, inner.endings, next_obs)
        rewards = graph("Add", rewards, graph("Where", terminated, ending, 0.0))
    elif isinstance(inner, NetworkReward | LogProbabilityReward):
        rewards = graph("Where", terminated, 0.0, rewards)
    content = graph.model(rewards, "rewards", np.float32)
    if isinstance(inner, TorchReward):
        from .onnx_torch import check_export

        check_export(content, type(inner.module).__name__, partial(_examples, reward), reward)
    path.write_bytes(content)
    return notes


def _one_hot(graph: Graph, choices: Choices, actions: str) -> str:
    owners = np.arange(len(choices.counts)).repeat(choices.counts)
    values = np.arange(len(owners)) - choices.edges[owners] + choices.first[owners]
    return graph.cast(graph("Equal", graph("Gather", actions, owners, axis=1), values), np.float32)


def _ending(graph: Graph, endings: Endings, next_obs: str) -> Any:
    value: Any = float(endings.other)
    if not len(endings.columns):  # then the first box, if there is one, holds every state
        return float(endings.values[0]) if len(endings.values) else value
    rows = graph("Gather", next_obs, endings.columns, axis=1)
    for low, high, own in list(zip(endings.low, endings.high, endings.values, strict=True))[::-1]:
        outside = graph("Or", graph("Less", rows, low), graph("Greater", rows, high))
        misses = graph.row_sums(graph.cast(outside, np.float32))
        value = graph("Where", graph("Greater", misses, 0.0), value, float(own))
    return value


def _examples(reward: Reward, count: int) -> dict[str, np.ndarray]:
    return {
        "observations": probe_rows(reward.observation_space, count),
        "actions": probe_actions(reward.action_space, count, np.random.default_rng(count)),
        "next_observations": probe_rows(reward.observation_space, count, seed=1),
        "terminated": np.arange(count) % 3 == 1,
    }


def _torch(graph: Graph, reward: TorchReward, inputs: Inputs) -> str:
    from .onnx_torch import TRACED_ROWS, traced

    steps, _ = reward.transitions(*_examples(reward, TRACED_ROWS).values())
    terminated = graph.cast(inputs.terminated, np.float32)
    given = inputs.observations, inputs.action_rows, inputs.next_observations, terminated
    example, name = module_inputs(reward.action_space, steps), type(reward.module).__name__
    outputs = graph.cast(traced(graph, name, reward.module, given, example), np.float32)
    return graph("Add", outputs, float(reward.shift))


def _rbf_features(graph: Graph, next_obs: str, actions: str) -> str:
    """Reacher's features, which its observations determine."""
    offset = graph("Slice", next_obs, [rbf.OFFSET.start], [rbf.OFFSET.stop], [1])
    apart = graph("Sub", graph("Unsqueeze", offset, [1]), rbf.CENTRES)
    squares = graph("ReduceSum", graph("Mul", apart, apart), [2], keepdims=0)
    rbfs = graph("Exp", graph("Div", squares, -2 * rbf.WIDTH**2))
    return graph("Concat", rbfs, graph("ReduceSum", graph("Mul", actions, actions), [1]), axis=1)


def _log_probability(graph: Graph, reward: LogProbabilityReward, inputs: Inputs) -> str:
    policy, shift = reward.policy, float(reward.shift)
    outputs = policy_outputs(graph, policy, inputs.observations)
    if choices := policy.choices:
        parts = [graph("Slice", outputs, [at.start], [at.stop], [1]) for at in choices.columns]
        log_probs = graph("Concat", *(graph("LogSoftmax", each, axis=1) for each in parts), axis=1)
        chosen = graph("Add", inputs.actions, choices.edges[:-1] - choices.first)
        terms = graph("GatherElements", log_probs, chosen, axis=1)
    else:
        z = graph("Mul", graph("Sub", inputs.actions, outputs), np.exp(-policy.log_std))
        terms = graph("Mul", graph("Mul", z, z), -0.5)
        shift -= float(policy.log_std.sum()) + 0.5 * math.log(2 * math.pi) * len(policy.log_std)
    return graph("Add", graph.row_sums(terms), shift)


def _linear(graph: Graph, reward: LinearReward, inputs: Inputs) -> str:
    total = graph("Mul", graph.cast(inputs.terminated, np.float32), 0.0)
    for term, weight in zip(reward.terms, reward.weights, strict=True):
        total = graph("Add", total, graph("Mul", _term(graph, reward, term, inputs), weight))
    return total


def _residual(graph: Graph, reward: ResidualReward, inputs: Inputs) -> str:
    outputs = policy_outputs(graph, reward.policy, inputs.observations)
    likeness = _likeness(graph, reward.policy, outputs, inputs)
    residue = graph("Add", graph("Mul", likeness, float(reward.weight)), float(reward.shift))
    return graph("Add", _linear(graph, reward.formula, inputs), residue)


def _guided(graph: Graph, reward: GuidedReward, inputs: Inputs) -> str:
    never = graph("And", inputs.terminated, graph("Not", inputs.terminated))
    base = _REWARDS[type(reward.base)](graph, reward.base, inputs._replace(terminated=never))
    x = graph("Div", graph("Sub", base, float(reward.low)), float(reward.high - reward.low))
    outputs = policy_outputs(graph, reward.guide, inputs.observations)
    if isinstance(space := reward.action_space, spaces.Box):
        outputs = graph.clip(outputs, space.low.ravel(), space.high.ravel())
    gated = graph("Mul", graph.clip(x, 0.0, 1.0), _likeness(graph, reward.guide, outputs, inputs))
    guidance = graph("Mul", gated, float(reward.weight))
    return graph("Add", graph("Add", x, guidance), float(reward.shift))


def _likeness(graph: Graph, policy: Policy, outputs: str, inputs: Inputs) -> str:
    if choices := policy.choices:
        parts = [graph("Slice", outputs, [at.start], [at.stop], [1]) for at in choices.columns]
        most = graph("Concat", *(graph("ReduceMax", each, axes=[1]) for each in parts), axis=1)
        chosen = graph("Add", inputs.actions, choices.edges[:-1] - choices.first)
        terms, count = (
            graph("Sub", graph("GatherElements", outputs, chosen, axis=1), most),
            len(parts),
        )
    else:
        z = graph("Mul", graph("Sub", inputs.actions, outputs), np.exp(-policy.log_std))
        terms, count = graph("Mul", graph("Mul", z, z), -0.5), len(policy.log_std)
    return graph("Exp", graph("Div", graph.row_sums(terms), float(count)))


def _term(graph: Graph, reward: Reward, term: Term, inputs: Inputs) -> str:
    plain = _plain_term(graph, reward, term, inputs)
    match term.shape:
        case "near":
            ratio = graph("Div", plain, float(term.radius))
            return graph("Exp", graph("Neg", graph("Mul", ratio, ratio)))
        case "within":
            return graph.cast(graph("Less", plain, float(term.radius)), np.float32)
        case "final":
            return graph("Where", inputs.terminated, plain, 0.0)
    return plain


def _plain_term(graph: Graph, reward: Reward, term: Term, inputs: Inputs) -> str:
    def pick(rows: str, at: int | list[int] = term.at) -> str:
        return graph("Gather", rows, at, axis=1)

    def square(values: str) -> str:
        return graph("Mul", values, values)

    def block(start: int) -> str:
        return pick(inputs.next_observations, list(range(start, start + term.size)))

    def is_chosen(column: int, value: float) -> str:
        return graph.cast(graph("Equal", pick(inputs.actions, column), int(value)), np.float32)

    next_obs, actions = inputs.next_observations, inputs.action_rows
    if not isinstance(reward.action_space, spaces.Box):
        actions = graph.cast(inputs.actions, np.float32)
    match term.kind:
        case "feature" if inputs.features:
            return pick(inputs.features)
        case "alive":
            return graph.cast(graph("Not", inputs.terminated), np.float32)
        case "linear":
            return pick(next_obs)
        case "distance":
            return graph("Abs", graph("Sub", pick(next_obs), float(term.knot)))
        case "square":
            return square(pick(next_obs))
        case "norm":
            pair = graph("Mul", pick(next_obs, [term.at, term.at + 1]), [1.0, term.knot or 1.0])
            return graph("Sqrt", graph.row_sums(square(pair)))
        case "action_norm":
            return graph.row_sums(square(actions))
        case "action_square":
            return square(pick(actions))
        case "action":
            return is_chosen(0, term.at)
        case "choice":
            return is_chosen(term.at, term.knot)
        case "length":
            return graph("Sqrt", graph.row_sums(square(block(term.at))))
        case "gap":
            apart = graph("Sub", block(term.at), block(term.other))
            return graph("Sqrt", graph.row_sums(square(apart)))
        case "excess":
            return graph("Relu", graph("Sub", pick(next_obs), pick(next_obs, term.other)))
        case "above":
            return graph("Relu", graph("Sub", pick(next_obs), float(term.knot)))
        case "below":
            return graph("Relu", graph("Neg", graph("Sub", pick(next_obs), float(term.knot))))
        case "step":
            return graph.cast(graph("Greater", pick(next_obs), float(term.knot)), np.float32)
        case "product":
            return graph("Mul", pick(next_obs), pick(next_obs, term.other))
        case "change_product":
            return graph("Mul", pick(inputs.observations), pick(next_obs, term.other))
        case "action_product":
            return graph("Mul", pick(inputs.observations), pick(actions, term.other))
    raise OnlookerError(
        f"A term of kind {term.kind!r} has no ONNX form. Use the reward through RewardWrapper."
    )


def _network(graph: Graph, reward: NetworkReward, inputs: Inputs) -> str:
    rows = inputs.features or inputs.next_observations
    if not (inputs.features or reward.state_only):
        rows = graph("Concat", rows, inputs.action_rows, axis=1)
    rows = graph.standardize(reward.normalizer, rows)
    mean = graph.row_sums(graph("Mean", *(graph.network(each, rows) for each in reward.networks)))
    return graph("Add", mean, float(reward.shift))


def _progress(graph: Graph, reward: ProgressReward, inputs: Inputs) -> str:
    before, after = (
        _network(graph, reward.potential, inputs._replace(next_observations=each))
        for each in (inputs.observations, inputs.next_observations)
    )
    progress = graph("Mul", graph("Sub", after, before), float(reward.scale))
    return graph("Add", progress, float(reward.shift))


def _tabular(graph: Graph, reward: TabularReward, inputs: Inputs) -> str:
    by_action = graph("MatMul", inputs.observations, reward.table.astype(np.float32))
    return graph.row_sums(graph("Mul", by_action, inputs.action_rows))


_REWARDS: dict[type, Callable[[Graph, Any, Inputs], str]] = {
    GuidedReward: _guided,
    LinearReward: _linear,
    LogProbabilityReward: _log_probability,
    NetworkReward: _network,
    ProgressReward: _progress,
    ResidualReward: _residual,
    TabularReward: _tabular,
    TorchReward: _torch,
}
