"""A torch module of the user's own as a reward. Torch is imported only when one is used."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import spaces

from ...demos.demos import Demos
from ...errors import OnlookerError
from ...features.base import Transitions, check_column
from .reward import Contents, Reward, RewardInputs, action_rows
from .user_networks import (
    build_network,
    check_restored,
    check_round_trip,
    device_of,
    evaluating,
    network_contents,
    restore_network,
    seeded,
    user_code,
)

if TYPE_CHECKING:
    from torch import Tensor, nn

_PROBE_STEPS = 7  # unlike any usual width, so that a transposed output cannot pass
_PROBE_KEYS = "probe.obs", "probe.action", "probe.next_obs", "probe.terminated"
_NUMBERS_AT_ONCE = 4_000_000


class TorchReward(Reward):
    """`module(obs, action, next_obs, terminated)`, from float32 tensors to shape (N,).

    Observations are flat rows in the task's own units. Box actions are clipped, Discrete and
    MultiDiscrete ones are one-hot, and MultiBinary ones are 0 or 1 a button. `terminated` is 0 or
    1, with shape (N,). The module is not copied, and runs in eval mode on the device that it is on.

    `demos` gives the spaces. `kwargs` are stored, so that loading can call
    `Class(observation_space, action_space, **kwargs)`.
    """

    model = "torch"

    def __init__(
        self, module: "nn.Module", demos: Demos, kwargs: Mapping[str, Any] | None = None
    ) -> None:
        from torch import nn

        if not isinstance(module, nn.Module):
            raise OnlookerError(
                f"TorchReward takes a torch.nn.Module that is already built, not {module!r}."
            )
        super().__init__(demos.observation_space, demos.action_space)
        self.module, self.kwargs = module, kwargs
        steps = demos.select(np.linspace(0, demos.steps - 1, _PROBE_STEPS).astype(int))
        self._probe = module_inputs(self.action_space, steps.transitions())
        self._probed(module)
        network_contents(module, kwargs)

    @classmethod
    def build(cls, network: Any, kwargs: Mapping[str, Any], demos: Demos, seed: int) -> Self:
        """A new reward to train, from the class `network`."""
        module = build_network(network, demos.observation_space, demos.action_space, kwargs, seed)
        with seeded(seed):  # lazy layers draw their weights now
            reward = cls(module, demos, kwargs)
        reward.check_round_trip()
        return reward

    def tensors(self, demos: Demos) -> "tuple[Tensor, ...]":
        """The module's four arguments for these steps, on its device, for a loss of your own."""
        return _tensors(self.module, module_inputs(self.action_space, demos.transitions()))

    def check_round_trip(self) -> None:
        """Refuse a module that its class, its arguments and its weights do not make again."""
        both = self.observation_space, self.action_space
        check_round_trip(self.module, self.kwargs, *both, self._probed)

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        outputs = _outputs(self.module, module_inputs(self.action_space, steps))
        return self.with_endings(outputs + self.shift, steps)

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), **network_contents(self.module, self.kwargs)[1]}

    def contents(self) -> Contents:
        arrays, header = network_contents(self.module, self.kwargs)
        arrays |= dict(zip(_PROBE_KEYS, self._probe, strict=True))
        arrays |= {"probe.outputs": self._probed(self.module), **self.ending_arrays()}
        return arrays, header | {"inputs": self.inputs.to_json(), "shift": self.shift}

    @classmethod
    def from_contents(
        cls, arrays: dict[str, np.ndarray], header: dict[str, Any], network: Any = None
    ) -> Self:
        both = RewardInputs.from_json(header["inputs"])[:2]
        reward = cls.__new__(cls)
        Reward.__init__(reward, *both)
        reward.module = restore_network(arrays, header, *both, network)
        reward.kwargs, reward.shift = header["network_kwargs"], float(header["shift"])
        reward._probe = tuple(arrays[key] for key in _PROBE_KEYS)
        check_restored(reward.module, header, arrays["probe.outputs"], reward._probed)
        return reward

    def _probed(self, module: "nn.Module") -> np.ndarray:
        """What tells this network from another, on a few steps."""
        return _outputs(module, self._probe)


def module_inputs(action_space: spaces.Space, steps: Transitions) -> tuple[np.ndarray, ...]:
    """The four arguments of a reward module, as arrays."""
    actions = action_rows(action_space, steps.actions)
    return steps.observations, actions, steps.next_observations, steps.terminated


def call_reward_module(module: "nn.Module", *inputs: "Tensor") -> "Tensor":
    import torch

    name, count = type(module).__name__, len(inputs[0])
    with user_code(f"{name}.forward(obs, action, next_obs, terminated)"):
        outputs = module(*inputs)
    if not isinstance(outputs, torch.Tensor):
        raise OnlookerError(
            f"{name}.forward returned a {type(outputs).__name__}. Return a tensor of shape (N,)."
        )
    outputs = torch.atleast_1d(outputs) if count == 1 else outputs  # after a bare squeeze()
    if outputs.shape != (count,):
        raise OnlookerError(
            f"{name}.forward returned shape {tuple(outputs.shape)} for {count} steps. Return one "
            "reward a step, shape (N,), for example with .squeeze(-1)."
        )
    return outputs


def _outputs(module: "nn.Module", columns: tuple[np.ndarray, ...]) -> np.ndarray:
    size = max(_NUMBERS_AT_ONCE // max(columns[0].shape[1], 256), 1)
    outputs = np.empty(len(columns[0]))
    with evaluating(module):
        for start in range(0, len(outputs), size):
            rows = slice(start, start + size)
            inputs = _tensors(module, [each[rows] for each in columns])
            outputs[rows] = call_reward_module(module, *inputs).cpu().double().numpy()
    check_column(outputs, len(outputs), f"The output of {type(module).__name__}")
    return outputs


def _tensors(module: "nn.Module", arrays: Iterable[np.ndarray]) -> "tuple[Tensor, ...]":
    import torch

    return tuple(torch.from_numpy(each.astype(np.float32)).to(device_of(module)) for each in arrays)
