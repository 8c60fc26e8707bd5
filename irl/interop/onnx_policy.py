"""A policy as an ONNX model on raw, flat float32 observations."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...demos.spaces import Choices, action_shape, clip_actions, width
from ...errors import OnlookerError
from ..models.policy import HeadedPolicy, Policy
from ..models.sb3_policy import SB3Policy
from .onnx_graph import Graph
from .probes import probe_rows
from .sb3_mlp import is_mlp


def write_policy_onnx(policy: Policy, path: Path) -> list[str]:
    """`observations` to the `actions` of `predict(deterministic=True)`."""
    graph, space = Graph(), policy.action_space
    obs = graph.input("observations", np.float32, width(policy.observation_space))
    output: tuple[Any, ...] = (
        "actions",
        np.int64 if policy.choices else np.float32,
        *action_shape(space),
    )
    if hasattr(policy, "module"):
        path.write_bytes(_module_model(graph, policy, obs, output))
        return []
    outputs = policy_outputs(graph, policy, obs)
    if policy.choices:
        actions = _chosen(graph, policy.choices, outputs, isinstance(policy, HeadedPolicy))
    else:
        assert isinstance(space, spaces.Box)
        if isinstance(policy, HeadedPolicy) and (head := policy.head).low:
            outputs = graph("Slice", outputs, [0], [len(head.low)], [1])
            if head.mean_limit:
                outputs = graph.clip(outputs, -head.mean_limit, head.mean_limit)
            half = np.subtract(head.high, head.low) / 2
            outputs = graph("Add", graph("Mul", graph("Tanh", outputs), half), half + head.low)
        actions = graph.clip(outputs, space.low.ravel(), space.high.ravel())
    path.write_bytes(graph.model(actions, *output))
    return []


def policy_outputs(graph: Graph, policy: Policy, observations: str) -> str:
    if not is_mlp(policy):
        raise OnlookerError(
            "A function, a mixture, a flow, or a built-in policy on images or graphs or with a "
            "memory, cannot be exported, nor can a reward that rests on a policy other than an "
            "MLP. Use it through onlooker.load_policy or onlooker.load_reward."
        )
    return graph.network(policy.network, graph.standardize(policy.normalizer, observations))


def _chosen(graph: Graph, choices: Choices, outputs: str, by_combination: bool) -> str:
    if by_combination:
        combinations = np.indices(choices.counts.tolist()).reshape(len(choices.counts), -1).T
        best = graph("ArgMax", outputs, axis=1, keepdims=0)
        return graph("Gather", choices.actions(combinations), best, axis=0)
    parts = [graph("Slice", outputs, [each.start], [each.stop], [1]) for each in choices.columns]
    indices = graph("Concat", *(graph("ArgMax", part, axis=1) for part in parts), axis=1)
    return graph("Reshape", graph("Add", indices, choices.first), [-1, *choices.shape])


def _module_model(graph: Graph, policy: Policy, obs: str, output: tuple) -> bytes:
    from ..models.torch_policy import DeterministicActions, TorchPolicy
    from .onnx_torch import TRACED_ROWS, LibraryActions, check_export, traced

    assert isinstance(policy, SB3Policy | TorchPolicy)
    acting = (
        LibraryActions(policy) if isinstance(policy, SB3Policy) else DeterministicActions(policy)
    )
    name, space = type(policy.module).__name__, policy.observation_space
    actions = traced(graph, name, acting, [obs], [probe_rows(space, TRACED_ROWS)])
    content = graph.model(graph.cast(actions, output[1]), *output)
    check_export(
        content,
        name,
        lambda count: {obs: probe_rows(space, count)},
        lambda rows: clip_actions(policy.action_space, policy.act(rows)),
    )
    return content
