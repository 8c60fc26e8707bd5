"""Writing any policy, and reading it back."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...demos.files import read_arrays, reading, write_arrays
from ...demos.origin import Origin
from ...demos.spaces import space_from_json, width
from ..accel.network import Network, network_for
from .normalizer import Normalizer
from .policy import Head, HeadedPolicy, Policy
from .recurrent import RecurrentPolicy

POLICY_FILE = "policy.safetensors"


def write_policy(policy: Policy, folder: Path, origin: Origin | None = None) -> None:
    arrays, header = policy.contents()
    write_arrays(
        folder / POLICY_FILE, arrays, {**header, "origin": asdict(origin or policy.origin)}
    )


def read_policy(path: Path) -> Policy:
    with reading(path):
        arrays, header = read_arrays(path)
        policy = policy_from_contents(arrays, header)
        policy.origin = Origin(**header.get("origin", {}))
        return policy


def policy_from_contents(arrays: dict[str, np.ndarray], header: dict[str, Any]) -> Policy:
    seen, taken = (space_from_json(header[k]) for k in ("observation_space", "action_space"))
    sizes, activation, memory = header["sizes"], header["activation"], header.get("memory", 0)
    if max(*sizes, memory) > len(arrays["parameters"]):
        raise ValueError("its layers do not fit its weights")
    extra = sizes[-1] if isinstance(taken, spaces.Box) and "head" not in header else 0
    if header.get("encoded"):
        network = network_for(seen, sizes[1:], activation, extra, memory and width(taken), memory)
    else:
        network = Network(sizes, activation, extra)
    network.parameters[:] = arrays["parameters"]
    if not np.isfinite(network.parameters).all():
        raise ValueError("its weights hold NaN or infinity")
    parts = seen, taken, network, Normalizer.from_arrays(arrays, "observations")
    if "head" not in header:
        return Policy(*parts)
    return (RecurrentPolicy if memory else HeadedPolicy)(*parts, Head(**header["head"]))
