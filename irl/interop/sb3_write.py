"""A policy as the zip of a Stable-Baselines3 PPO that needs neither us nor a normaliser."""

from collections import OrderedDict
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from torch import nn

from ...demos.spaces import width
from ...errors import OnlookerError
from ..models.normalizer import Normalizer
from ..models.policy import HeadedPolicy, Policy, check_exportable


def write_sb3(policy: Policy, path: Path) -> list[str]:
    check_exportable(policy)
    if isinstance(policy, HeadedPolicy):
        raise OnlookerError(
            "A policy of SAC, TD3, DDPG, DQN or gSDE is no plain PPO policy. Use --format onnx."
        )
    _check_known(policy.observation_space)
    _check_known(policy.action_space)
    notes = []
    if isinstance(policy.action_space, spaces.Discrete) and (first := policy.action_space.start):
        notes.append(f"Stable-Baselines3 counts actions from 0: add {first} to what it predicts.")
    space, normalizer = _without_images(policy.observation_space), policy.normalizer
    if isinstance(space, spaces.Tuple):
        space = spaces.Box(-np.inf, np.inf, (width(space),))
        notes.append("Stable-Baselines3 has no Tuple observations: wrap in FlattenObservation.")
    layers = [(w.astype(np.float64), b.astype(np.float64)) for w, b in policy.network.layers]
    options: dict[str, Any] = {
        "net_arch": list(policy.network.sizes[1:-1]),
        "activation_fn": {"tanh": nn.Tanh, "relu": nn.ReLU}[policy.network.activation],
        "ortho_init": False,
    }
    weight, bias = layers[0]
    if np.isfinite(normalizer.limit) and not isinstance(space, spaces.Dict):
        # SB3 calls this with the space, which getattr takes for a default. A class of our own
        # would have to be installed wherever the zip is loaded.
        holder = SimpleNamespace(extractor=_standardizing(normalizer))
        options["features_extractor_class"] = partial(getattr, holder, "extractor")
        layers[0] = weight * normalizer.limit, bias
    else:
        weight = weight * normalizer.scale[:, None]
        layers[0] = weight, bias - normalizer.mean @ weight
        if np.isfinite(normalizer.limit):
            notes.append(
                f"Dict observations are not clipped at {normalizer.limit:g} standard deviations "
                "there, so actions differ beyond that."
            )

    kind = "MultiInputPolicy" if isinstance(space, spaces.Dict) else "MlpPolicy"
    nowhere: Any = None
    model = PPO(kind, nowhere, policy_kwargs=options, device="cpu", _init_setup_model=False)
    model.observation_space, model.action_space, model.n_envs = space, policy.action_space, 1
    model._setup_model()
    actor: Any = model.policy
    theirs = [*actor.mlp_extractor.policy_net[::2], actor.action_net]
    with torch.no_grad():
        for layer, (weight, bias) in zip(theirs, layers, strict=True):
            layer.weight.copy_(torch.from_numpy(weight.T))
            layer.bias.copy_(torch.from_numpy(bias))
        if not policy.discrete:
            actor.log_std.copy_(torch.from_numpy(policy.log_std))
    with path.open("wb") as file:
        model.save(file)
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


def _without_images(space: spaces.Space) -> spaces.Space:
    """SB3 would rescale and transpose what it takes for an image."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _without_images(part)) for key, part in space.items()])
    if isinstance(space, spaces.Box) and space.dtype == np.uint8:
        return spaces.Box(space.low.astype(np.float32), space.high.astype(np.float32))
    return space


def _standardizing(normalizer: Normalizer) -> nn.Module:
    """The normaliser's output divided by its limit, from stock layers that do not train."""
    size = len(normalizer.mean)
    shift, scale = (nn.Conv1d(size, size, 1, groups=size).requires_grad_(False) for _ in range(2))
    assert shift.bias is not None and scale.bias is not None
    shift.weight.fill_(1)
    shift.bias.copy_(torch.from_numpy(-normalizer.mean))
    scale.weight.copy_(torch.from_numpy(normalizer.scale / normalizer.limit).reshape(-1, 1, 1))
    scale.bias.zero_()
    parts: OrderedDict[str, nn.Module] = OrderedDict(
        rows=nn.Flatten(),
        channels=nn.Unflatten(1, (size, 1)),
        shift=shift,
        scale=scale,
        clip=nn.Hardtanh(),
        flat=nn.Flatten(),
    )
    extractor: Any = nn.Sequential(parts)
    extractor.features_dim = size
    return extractor
