"""A Stable-Baselines3 model that only learns. We act, keep the data and store its state.

Its own loop would step the task one environment at a time and pickle its checkpoints. It is given
flat, scaled observations, and a network of the same shape as our policy's.
"""

import math
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from ...demos.layout import Layout
from ...demos.spaces import width
from ..accel.network import Network
from ..models.encoders import Encoder
from ..models.policy import Policy
from ..runtime import Runtime
from .base import diverged

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU}


class _Extractor(BaseFeaturesExtractor):
    def __init__(self, observation_space: spaces.Space, layout: Layout) -> None:
        encoder = Encoder(layout)
        super().__init__(observation_space, encoder.width)
        self.encoder = encoder

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self.encoder(rows)


def build_model(
    algorithm: Any,
    policy: Policy,
    action_space: spaces.Space,
    runtime: Runtime,
    policy_kwargs: dict[str, Any],
    **arguments: Any,
) -> Any:
    layout = Layout.of(policy.observation_space)
    options = {"activation_fn": _ACTIVATIONS[policy.network.activation], **policy_kwargs}
    if policy.network.reserved:
        options["features_extractor_class"] = _Extractor
        options["features_extractor_kwargs"] = {"layout": layout}
    model = algorithm(
        "MlpPolicy",
        None,
        policy_kwargs=options,
        seed=runtime.seed % 2**32,
        device=runtime.device,
        _init_setup_model=False,
        **arguments,
    )
    model.observation_space = spaces.Box(-np.inf, np.inf, (width(policy.observation_space),))
    model.action_space, model.n_envs = action_space, 1
    model._setup_model()
    model.set_logger(Logger(None, []))
    return model


class Mirror:
    """Our network and its twin in the model. Its last layer may be split into `heads`."""

    def __init__(
        self,
        network: Network,
        extractor: nn.Module,
        hidden: Iterable[nn.Module],
        heads: list[nn.Linear],
        extra: torch.Tensor | None = None,
    ) -> None:
        self._pairs = list(self._match(network, extractor, hidden, heads))
        if extra is not None:
            self._pairs.append((network.extra, extra))

    def to_model(self) -> None:
        for ours, theirs in self._pairs:
            theirs.detach().copy_(torch.from_numpy(ours))

    def from_model(self) -> None:
        for ours, theirs in self._pairs:
            ours[:] = theirs.detach().cpu().numpy()

    @staticmethod
    def _match(
        network: Network, extractor: nn.Module, hidden: Iterable[nn.Module], heads: list[nn.Linear]
    ) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        start = 0
        for tensor in extractor.parameters():
            yield network.parameters[start : start + tensor.numel()].reshape(tensor.shape), tensor
            start += tensor.numel()
        *layers, (last_weight, last_bias) = network.layers
        layers += zip(
            np.hsplit(last_weight, len(heads)), np.split(last_bias, len(heads)), strict=True
        )
        linear = [layer for layer in hidden if isinstance(layer, nn.Linear)]
        for (weight, bias), layer in zip(layers, [*linear, *heads], strict=True):
            yield from ((weight.T, layer.weight), (bias, layer.bias))


def train(model: Any, rate: float, *arguments: Any) -> None:
    model.lr_schedule = lambda _: rate
    try:
        model.train(*arguments)
    except ValueError as error:  # torch's distributions refuse NaN
        if "constraint" not in str(error):
            raise
        raise diverged(model) from error


def logged_metrics(model: Any) -> dict[str, float]:
    """What its last `train` logged."""
    return {
        name.removeprefix("train/"): float(value)
        for name, value in model.logger.name_to_value.items()
        if name.startswith("train/") and isinstance(value, Real) and math.isfinite(value)
    }


def grad_norms(**modules: nn.Module) -> dict[str, float]:
    """Of the gradients that the last step left, which are those after any clip."""
    gradients = {
        name: [each.grad for each in module.parameters() if each.grad is not None]
        for name, module in modules.items()
    }
    return {f"{k}_grad_norm": nn.utils.get_total_norm(v).item() for k, v in gradients.items() if v}


def model_state(model: Any) -> dict[str, np.ndarray]:
    tensors = {"updates": torch.tensor([model._n_updates]), **_loose_tensors(model)}
    for owner, saved in model.get_parameters().items():
        if "param_groups" in saved:
            saved = {f"{i}/{k}": v for i, each in saved["state"].items() for k, v in each.items()}
        tensors |= {f"{owner}/{name}": tensor for name, tensor in saved.items()}
    return {f"model/{name}": tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def restore_model(model: Any, state: dict[str, np.ndarray]) -> None:
    parameters = model.get_parameters()
    for key, array in state.items():
        match key.split("/"):
            case ["model", owner, name]:
                parameters[owner][name] = torch.tensor(array).reshape(parameters[owner][name].shape)
            case ["model", owner, index, name]:
                moment = torch.tensor(array.item() if name == "step" else array)
                parameters[owner]["state"].setdefault(int(index), {})[name] = moment
    model.set_parameters(parameters)
    for name, tensor in _loose_tensors(model).items():
        tensor.detach().copy_(torch.tensor(state[f"model/{name}"]))
    model._n_updates = state["model/updates"].item()


def _loose_tensors(model: Any) -> dict[str, torch.Tensor]:
    """SAC's entropy weight belongs to no module."""
    learned = getattr(model, "log_ent_coef", None)
    return {} if learned is None else {"log_ent_coef": learned}
