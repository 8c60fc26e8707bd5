"""A policy as the zip of a Stable-Baselines3 PPO that needs neither us nor a normaliser."""

import io
import json
import zipfile
from collections import OrderedDict
from dataclasses import asdict
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import CombinedExtractor
from torch import nn

from ...demos.spaces import width
from ...errors import OnlookerError, import_named
from ..models.normalizer import Normalizer
from ..models.policy import HeadedPolicy, Policy
from ..models.sb3_blueprint import Blueprint
from ..models.sb3_inputs import parts_of, with_parts
from ..models.sb3_policy import library_actions
from .sb3_mlp import ACTIVATION_CLASSES, is_mlp, write_mlp
from .sb3_zip import ORIGIN

_NO_LIMIT = 2.0**40  # for the columns that a normaliser does not clip


def write_sb3(policy: Policy, path: Path) -> list[str]:
    if not is_mlp(policy) or isinstance(policy, HeadedPolicy):
        raise OnlookerError(
            "Only a Gaussian or categorical MLP policy is a plain PPO policy. One of SAC, TD3, "
            "DDPG, DQN or gSDE, a function, or one with an encoder, a memory or a network of your "
            "own cannot be exported so. Use onlooker.load_policy, or for most --format onnx."
        )
    _check_known(policy.observation_space)
    _check_known(policy.action_space)
    notes = []
    if isinstance(policy.action_space, spaces.Discrete) and (first := policy.action_space.start):
        notes.append(f"Stable-Baselines3 counts actions from 0: add {first} to what it predicts.")
    space, normalizer = with_parts(policy.observation_space, _as_floats), policy.normalizer
    if any(map(_needs_flattening, parts_of(space).values())):
        space = spaces.Box(-np.inf, np.inf, (width(space),))
        notes.append(
            "Stable-Baselines3 has no Tuple or nested observations, nor Discrete ones that do not "
            "start at 0: wrap the task in FlattenObservation."
        )
    options: dict[str, Any] = {
        "net_arch": list(policy.network.sizes[1:-1]),
        "activation_fn": import_named(ACTIVATION_CLASSES[policy.network.activation]),
        "ortho_init": False,
    }
    policy, origin = policy.copy(), policy.origin
    weight, bias = policy.network.layers[0]
    if np.isfinite(normalizer.limit):
        adapts = True if normalizer.adapts is None else normalizer.adapts
        limits = np.where(adapts, normalizer.limit, np.full(width(space), _NO_LIMIT))
        # SB3 calls this with the space, which getattr takes for a default. A class of our own
        # would have to be installed wherever the zip is loaded.
        holder = SimpleNamespace(extractor=_standardizing(space, normalizer, limits))
        options["features_extractor_class"] = partial(getattr, holder, "extractor")
        weight *= limits[:, None]
    else:
        weight *= normalizer.scale[:, None]
        bias -= normalizer.mean @ weight

    kind = "MultiInputPolicy" if isinstance(space, spaces.Dict) else "MlpPolicy"
    actions = library_actions(policy.action_space)
    nowhere: Any = None
    model = PPO(kind, nowhere, policy_kwargs=options, device="cpu", _init_setup_model=False)
    model.observation_space, model.action_space, model.n_envs = space, actions, 1
    model._setup_model()
    write_mlp(policy, model.policy, Blueprint.of(model.policy, {}))
    # In memory first, since torch's writer does not survive a full disk.
    model.save(content := io.BytesIO())
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr(ORIGIN, json.dumps(asdict(origin)))
    path.write_bytes(content.getvalue())
    if isinstance(policy.action_space, spaces.Box) and not policy.action_space.is_bounded():
        notes.append("Its actions have no bounds. To train it further, export it with --task.")
    return notes


def _check_known(space: spaces.Space) -> None:
    if isinstance(space, spaces.Dict):
        for part in space.values():
            _check_known(part)
    elif isinstance(space, spaces.MultiDiscrete) and (space.nvec.ndim > 1 or space.start.any()):
        raise OnlookerError(
            f"Stable-Baselines3 takes a MultiDiscrete only if it is flat and counts from 0, unlike "
            f"{space}. Open the policy with onlooker.load_policy."
        )


def _needs_flattening(part: spaces.Space) -> bool:
    is_offset = isinstance(part, spaces.Discrete) and part.start != 0
    return bool(is_offset) or isinstance(part, spaces.Tuple | spaces.Dict)


def _as_floats(_: Any, part: spaces.Space) -> spaces.Space:
    """SB3 would rescale and transpose what it takes for an image."""
    if isinstance(part, spaces.Box) and part.dtype == np.uint8:
        return spaces.Box(part.low.astype(np.float32), part.high.astype(np.float32))
    return part


def _standardizing(space: spaces.Space, normalizer: Normalizer, limits: np.ndarray) -> nn.Module:
    """The normaliser's output divided by its limits, from stock layers that do not train."""
    size = len(normalizer.mean)
    shift, scale = (nn.Conv1d(size, size, 1, groups=size).requires_grad_(False) for _ in range(2))
    assert shift.bias is not None and scale.bias is not None
    shift.weight.fill_(1)
    shift.bias.copy_(torch.from_numpy(-normalizer.mean))
    scale.weight.copy_(torch.from_numpy(normalizer.scale / limits).reshape(-1, 1, 1))
    scale.bias.zero_()
    parts: OrderedDict[str, nn.Module] = OrderedDict(
        rows=CombinedExtractor(space) if isinstance(space, spaces.Dict) else nn.Flatten(),
        channels=nn.Unflatten(1, (size, 1)),
        shift=shift,
        scale=scale,
        clip=nn.Hardtanh(),
        flat=nn.Flatten(),
    )
    extractor: Any = nn.Sequential(parts)
    extractor.features_dim = size
    return extractor
