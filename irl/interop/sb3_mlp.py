"""The library policies that are plain MLPs, as networks of ours, which act without torch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...demos.spaces import width
from ..accel.network import Network
from ..models.normalizer import Normalizer
from ..models.policy import Head, HeadedPolicy, Policy
from ..models.sb3_blueprint import Blueprint
from ..models.sb3_inputs import Inputs, is_image, parts_of

Layer = tuple[np.ndarray, np.ndarray]


class _Family(NamedTuple):
    name: str
    prefixes: tuple[str, ...]  # of the actor's layers, in order
    activation: str = "relu"  # its default


_ACTOR_CRITIC = ("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net")
_SAC = _Family("sac", ("actor.latent_pi", "actor.mu"))
# By the module of the policy's class. A subclass lives elsewhere, and may act otherwise.
_FAMILIES = {
    "stable_baselines3.common.policies": _Family("on-policy", _ACTOR_CRITIC, "tanh"),
    "sb3_contrib.common.maskable.policies": _Family("maskable", _ACTOR_CRITIC, "tanh"),
    "stable_baselines3.sac.policies": _SAC,
    "sb3_contrib.tqc.policies": _SAC,
    "stable_baselines3.td3.policies": _Family("td3", ("actor.mu",)),
    "stable_baselines3.dqn.policies": _Family("dqn", ("q_net.q_net",)),
    "sb3_contrib.qrdqn.policies": _Family("qrdqn", ("quantile_net.quantile_net",)),
    "sb3_contrib.ars.policies": _Family("ars", ("action_net",)),
}
_LAYERS = "stable_baselines3.common.torch_layers"
_FLATTENERS = (f"{_LAYERS}:FlattenExtractor", f"{_LAYERS}:CombinedExtractor")
ACTIVATION_CLASSES = {
    "tanh": "torch.nn.modules.activation:Tanh",
    "relu": "torch.nn.modules.activation:ReLU",
}


def as_mlp(
    blueprint: Blueprint,
    inputs: Inputs,
    observation_space: spaces.Space,
    action_space: spaces.Space,
) -> Policy | None:
    """None unless it takes the same deterministic actions."""
    family = _FAMILIES.get(blueprint.policy_class.partition(":")[0])
    if family is None or not _only_flattens(blueprint, inputs):
        return None
    default = {"class": ACTIVATION_CLASSES[family.activation]}
    chosen = blueprint.arguments.get("activation_fn", default)["class"]
    activation = {name: ours for ours, name in ACTIVATION_CLASSES.items()}.get(chosen)
    if activation is None:
        return None
    weights, head = blueprint.weights, _head(family.name, blueprint, action_space)
    layers = [_layer(weights, name) for name in layer_names(blueprint)]
    weight, bias = layers[-1]
    if head and head.spread:
        log_std = _layer(weights, "actor.log_std")
        layers[-1] = np.vstack([weight, log_std[0]]), np.append(bias, log_std[1])
    elif family.name == "qrdqn":  # an action's value is the mean of its quantiles
        count = width(action_space)
        layers[-1] = (
            weight.reshape(-1, count, weight.shape[1]).mean(axis=0),
            bias.reshape(-1, count).mean(axis=0),
        )
    elif family.name == "on-policy" and isinstance(action_space, spaces.MultiBinary):
        # One logit a button becomes a pair, of which the first is zero.
        layers[-1] = np.kron(weight, [[0], [1]]), np.kron(bias, [0, 1])
    extra = weights.get("log_std", np.zeros(0)) if head is None else np.zeros(0)
    size = width(observation_space)
    network = Network([size, *(len(bias) for _, bias in layers)], activation, len(extra))
    for (our_weight, our_bias), (weight, bias) in zip(network.layers, layers, strict=True):
        our_weight[:], our_bias[:] = weight.T.reshape(our_weight.shape), bias
    network.extra[:] = extra
    plain = Normalizer(np.zeros(size), np.ones(size), limit=np.inf, epsilon=0)
    parts = observation_space, action_space, network, inputs.normalizer or plain
    return Policy(*parts) if head is None else HeadedPolicy(*parts, head)


def is_mlp(policy: Policy) -> bool:
    """Whether it is a network of ours on plain numbers, with no encoder and no memory."""
    return type(policy) in (Policy, HeadedPolicy) and not policy.network.reserved


def write_mlp(policy: Policy, module: Any, blueprint: Blueprint) -> None:
    """The reverse of `as_mlp`, but for the normaliser. The layers must have the same sizes."""
    import torch

    layers = [(weight.T, bias) for weight, bias in policy.network.layers]
    names, (weight, bias) = layer_names(blueprint), layers.pop()
    if isinstance(policy, HeadedPolicy) and policy.head.spread:
        names.append("actor.log_std")
        layers += zip(np.split(weight, 2), np.split(bias, 2), strict=True)
    elif len(bias) == 2 * len(blueprint.weights[f"{names[-1]}.weight"]):  # a pair for each button
        layers.append((weight[1::2] - weight[::2], bias[1::2] - bias[::2]))
    else:
        layers.append((weight, bias))
    arrays = {"log_std": policy.network.extra} if len(policy.network.extra) else {}
    for name, layer in zip(names, layers, strict=True):
        arrays |= {f"{name}.weight": layer[0], f"{name}.bias": layer[1]}
    module.load_state_dict({k: torch.tensor(array) for k, array in arrays.items()}, strict=False)
    for name in ("actor", "q_net"):
        if target := getattr(module, f"{name}_target", None):
            target.load_state_dict(getattr(module, name).state_dict())


def layer_names(blueprint: Blueprint) -> list[str]:
    """Of the linear layers from observations to the actions' means, logits or values."""
    return [
        name.removesuffix(".weight")
        for prefix in _FAMILIES[blueprint.policy_class.partition(":")[0]].prefixes
        for name in blueprint.weights
        if name.startswith(f"{prefix}.") and name.endswith(".weight")
    ]


def _only_flattens(blueprint: Blueprint, inputs: Inputs) -> bool:
    extractor = blueprint.arguments.get("features_extractor_class", {"class": _FLATTENERS[0]})
    return (
        inputs.keeps_order
        and extractor["class"] in _FLATTENERS
        and not any(map(is_image, parts_of(inputs.space).values()))
        and not any("features_extractor" in name for name in blueprint.weights)
    )


def _layer(weights: Mapping[str, np.ndarray], name: str) -> Layer:
    weight = weights[f"{name}.weight"]
    return weight, weights.get(f"{name}.bias", np.zeros(len(weight)))


def _head(family: str, blueprint: Blueprint, space: spaces.Space) -> Head | None:
    """None for the Gaussian or categorical policy that we train ourselves."""
    options: Mapping[str, Any] = blueprint.arguments
    uses_sde, on_policy = bool(options.get("use_sde")), family in ("on-policy", "maskable")
    if on_policy and not uses_sde:
        return None
    by_default = not (on_policy or blueprint.policy_class.endswith("LinearPolicy"))
    if not isinstance(space, spaces.Box) or not options.get("squash_output", by_default):
        return Head()
    return Head(
        low=tuple(space.low.ravel().tolist()),
        high=tuple(space.high.ravel().tolist()),
        spread=family == "sac" and not uses_sde,
        mean_limit=options.get("clip_mean", 2.0) if family == "sac" and uses_sde else 0,
    )
