"""A torch module of the user's own as a reward. Torch is imported only when one is used."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import spaces

from ...demos.demos import Demos
from ...errors import OnlookerError
from ...features.base import Transitions, check_column
from .reward import Contents, Reward, RewardInputs, action_rows
from .user_networks import check_round_trip, network_contents, restore_network, user_code

if TYPE_CHECKING:
    from torch import Tensor, nn

_PROBE_STEPS = 7  # unlike any usual width, so that a transposed output cannot pass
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
        self,
        module: "nn.Module",
        demos: Demos | RewardInputs,
        kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        from torch import nn

        if not isinstance(module, nn.Module):
            raise OnlookerError(
                f"TorchReward takes a torch.nn.Module that is already built, not {module!r}."
            )
        super().__init__(demos.observation_space, demos.action_space)
        self.module, self.kwargs = module, dict(kwargs or {})
        if isinstance(demos, Demos):
            self._outputs(module, _probe(demos))
            network_contents(module, kwargs)

    def tensors(self, demos: Demos) -> "tuple[Tensor, ...]":
        """The module's four arguments for these steps, on its device, for a loss of your own."""
        return _tensors(self.module, module_inputs(self.action_space, demos.transitions()))

    def check_rebuilds(self, demos: Demos) -> None:
        """Refuse a module that its class, its arguments and its weights do not make again."""
        steps, both = _probe(demos), (self.observation_space, self.action_space)
        check_round_trip(self.module, self.kwargs, *both, lambda each: self._outputs(each, steps))

    def values(
        self, steps: Transitions, sampled_actions: np.ndarray, features: np.ndarray | None
    ) -> np.ndarray:
        return self.with_endings(self._outputs(self.module, steps) + self.shift, steps)

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), **network_contents(self.module, self.kwargs)[1]}

    def contents(self) -> Contents:
        arrays, header = network_contents(self.module, self.kwargs)
        header |= {"inputs": self.inputs.to_json(), "shift": self.shift}
        return arrays | self.ending_arrays(), header

    @classmethod
    def from_contents(
        cls, arrays: dict[str, np.ndarray], header: dict[str, Any], network: Any = None
    ) -> Self:
        inputs = RewardInputs.from_json(header["inputs"])
        both = inputs.observation_space, inputs.action_space
        reward = cls(
            restore_network(arrays, header, *both, network), inputs, header["network_kwargs"]
        )
        reward.shift = float(header["shift"])
        return reward

    def _outputs(self, module: "nn.Module", steps: Transitions) -> np.ndarray:
        import torch

        columns = module_inputs(self.action_space, steps)
        size = max(_NUMBERS_AT_ONCE // max(columns[0].shape[1], 256), 1)
        outputs = np.empty(len(steps.terminated))
        training = [each for each in module.modules() if each.training]
        module.eval()
        try:
            for start in range(0, len(outputs), size):
                rows = slice(start, start + size)
                inputs = _tensors(module, [each[rows] for each in columns])
                with torch.no_grad():
                    outputs[rows] = call_reward_module(module, *inputs).cpu().double().numpy()
        finally:
            for each in training:
                each.training = True
        check_column(outputs, len(outputs), f"The output of {type(module).__name__}")
        return outputs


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
    if outputs.shape != (count,):
        raise OnlookerError(
            f"{name}.forward returned shape {tuple(outputs.shape)} for {count} steps. Return one "
            "reward a step, shape (N,), for example with .squeeze(-1)."
        )
    return outputs


def _tensors(module: "nn.Module", arrays: Iterable[np.ndarray]) -> "tuple[Tensor, ...]":
    import torch

    device = next((each.device for each in (*module.parameters(), *module.buffers())), "cpu")
    return tuple(torch.from_numpy(each.astype(np.float32)).to(device) for each in arrays)


def _probe(demos: Demos) -> Transitions:
    return demos.select(np.linspace(0, demos.steps - 1, _PROBE_STEPS).astype(int)).transitions()
