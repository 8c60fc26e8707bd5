"""Writing any policy, and reading it back."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...demos.files import read_arrays, reading, write_arrays
from ...demos.origin import Origin
from ...demos.spaces import action_width, describe, space_from_json
from ..accel.network import Network
from .generative import HEADS, GenerativePolicy
from .networks import network_for
from .normalizer import Normalizer
from .policy import Head, HeadedPolicy, Policy
from .recurrent import RecurrentPolicy
from .sb3_policy import SB3Policy

POLICY_FILE = "policy.safetensors"
_SPACES = ("observation_space", "action_space")


def write_policy(policy: Policy, folder: Path, origin: Origin | None = None) -> None:
    arrays, header = policy.contents()
    write_arrays(
        folder / POLICY_FILE, arrays, {**header, "origin": asdict(origin or policy.origin)}
    )


def read_policy(path: Path, network: Any = None) -> Policy:
    """`network` names the user's class, as `restore_network` takes it, if the policy has one."""
    with reading(path):
        arrays, header = read_arrays(path)
        policy = policy_from_contents(arrays, header, network)
        policy.origin = Origin(**header.get("origin", {}))
        return policy


def describe_policy(path: Path) -> dict[str, Any]:
    """The policy's `summary`, without the class of a user's network."""
    with reading(path):
        arrays, header = read_arrays(path)
        if header["model"] == "torch":
            return describe_torch_policy(header)
        if header["model"] == "sb3":
            return SB3Policy.from_contents(arrays, header, None, lazy=True).summary()
        return policy_from_contents(arrays, header).summary()


def describe_torch_policy(header: dict[str, Any]) -> dict[str, Any]:
    return {
        "distribution": header["distribution"],
        **{name: describe(space_from_json(header[name])) for name in _SPACES},
        "network": header["network"],
        "network_kwargs": header["network_kwargs"],
    }


def policy_from_contents(
    arrays: dict[str, np.ndarray], header: dict[str, Any], network: Any = None
) -> Policy:
    if header["model"] == "torch":
        from .torch_policy import TorchPolicy

        return TorchPolicy.from_contents(arrays, header, network)
    if header["model"] == "sb3":
        return SB3Policy.from_contents(arrays, header, network)
    if header["model"] in HEADS:
        both = [space_from_json(header[name]) for name in _SPACES]
        return GenerativePolicy.from_contents(arrays, header, both)
    return _built_in_policy(arrays, header)


def _built_in_policy(arrays: dict[str, np.ndarray], header: dict[str, Any]) -> Policy:
    observation_space, action_space = (space_from_json(header[name]) for name in _SPACES)
    sizes, activation, memory = header["sizes"], header["activation"], header.get("memory", 0)
    if max(*sizes, memory) > len(arrays["parameters"]):
        raise ValueError("its layers do not fit its weights")
    extra = sizes[-1] if isinstance(action_space, spaces.Box) and "head" not in header else 0
    kind: type[Policy] = Policy
    if header["model"] == "lstm":
        from .lstm import LSTMPolicy, lstm_network  # which imports torch

        kind = LSTMPolicy
        network: Network = lstm_network(observation_space, sizes[1:], activation, extra, memory)
    elif header.get("encoded"):
        appended = memory and action_width(action_space)
        network = network_for(observation_space, sizes[1:], activation, extra, appended, memory)
    else:
        network = Network(sizes, activation, extra)
    network.parameters[:] = arrays["parameters"]
    if not np.isfinite(network.parameters).all():
        raise ValueError("its weights hold NaN or infinity")
    parts = observation_space, action_space, network, Normalizer.from_arrays(arrays, "observations")
    if "head" not in header:
        return kind(*parts)
    return (RecurrentPolicy if memory else HeadedPolicy)(*parts, Head(**header["head"]))
