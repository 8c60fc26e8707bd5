"""A policy as an ONNX model on raw, flat float32 observations."""

from pathlib import Path

import numpy as np
from gymnasium import spaces

from ...demos.spaces import width
from ...errors import OnlookerError
from ..models.policy import HeadedPolicy, Policy, check_exportable
from .onnx_graph import Graph


def write_policy_onnx(policy: Policy, path: Path) -> list[str]:
    """`observations` to the `actions` of `predict(deterministic=True)`."""
    graph, space = Graph(), policy.action_space
    seen = graph.input("observations", np.float32, width(policy.observation_space))
    outputs = policy_outputs(graph, policy, seen)
    if not isinstance(space, spaces.Box):
        chosen = graph("Add", graph("ArgMax", outputs, axis=1, keepdims=0), first_action(space))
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


def first_action(space: spaces.Space) -> int:
    if not isinstance(space, spaces.Discrete):
        raise OnlookerError("ONNX export has no MultiDiscrete actions. Load it with onlooker.")
    return int(space.start)


def policy_outputs(graph: Graph, policy: Policy, observations: str) -> str:
    check_exportable(policy)
    return graph.network(policy.network, graph.standardize(policy.normalizer, observations))
