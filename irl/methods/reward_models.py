"""A reward network in training: the built-in one, or the user's own, behind one interface."""

import copy
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from ...demos.demos import Demos
from ...demos.spaces import width
from ...errors import OnlookerError
from ...features import Transitions
from ..accel.network import Network
from ..models.endings import Endings
from ..models.modules import FlatAdam, FlatModule
from ..models.network_reward import NetworkReward
from ..models.networks import network_for
from ..models.normalizer import Normalizer
from ..models.reward import Reward, RewardInputs
from ..models.torch_reward import TorchReward, call_reward_module, module_inputs
from ..models.user_networks import check_network_settings
from ..settings import changed


class RewardModel(Protocol):
    optimizer: FlatAdam
    input_std: Tensor | float  # of the columns of `rows`

    def rows(self, steps: Transitions) -> np.ndarray:
        """What it reads of each step, as one float32 row."""

    def __call__(self, rows: Tensor) -> Tensor:
        """Shape (N,)."""

    def standardize(self, steps: Iterable[Transitions]) -> None:
        """Take the inputs' means and standard deviations from these steps."""

    def reward(self) -> Reward:
        """The network as it is now, with no shift. It shares the weights."""

    def state(self) -> dict[str, np.ndarray]:
        """All but what its optimiser holds."""

    def restore(self, state: dict[str, np.ndarray]) -> None: ...


class BuiltInModel:
    """Two ReLU layers over the standardised next observation, and perhaps the action.

    Images and graphs go through an encoder first.
    """

    input_std: Tensor | float = 1.0

    def __init__(
        self, demos: Demos, units: int, state_only: bool, rng: np.random.Generator, device: str
    ) -> None:
        self.inputs = RewardInputs(demos.observation_space, demos.action_space)
        self.state_only = state_only
        space = demos.observation_space
        appended = self._raw(demos.select(slice(1)).transitions()).shape[1] - width(space)
        self.normalizer = self._unfitted = Normalizer.for_space(space, appended)
        network = network_for(space, (units, units, 1), "relu", appended=appended)
        self.module = FlatModule(network.initialize(rng, output_gain=0.01), device)
        self.optimizer = FlatAdam(self.module.flat)

    def rows(self, steps: Transitions) -> np.ndarray:
        return self.normalizer(self._raw(steps))

    def __call__(self, rows: Tensor) -> Tensor:
        return self.module(rows).view(-1)

    def standardize(self, steps: Iterable[Transitions]) -> None:
        self.normalizer = fitted_normalizer(map(self._raw, steps), self._unfitted)

    def reward(self) -> Reward:
        self.module.sync()
        reward = NetworkReward(
            self.inputs, self.normalizer, [self.module.network], state_only=self.state_only
        )
        reward.set_endings(Endings.everywhere(0.0))
        return reward

    def state(self) -> dict[str, np.ndarray]:
        return self.normalizer.arrays("rows")

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.normalizer = Normalizer.from_arrays(state, "rows")

    def _raw(self, steps: Transitions) -> np.ndarray:
        return NetworkReward.rows(self.inputs, steps, None, self.state_only)


class UserModel:
    """The class `reward_net`. Its rows are its four arguments side by side, in the task's units."""

    input_std: Tensor | float = 1.0

    def __init__(
        self, cls: Any, kwargs: dict[str, Any], demos: Demos, seed: int, device: str
    ) -> None:
        self._reward = TorchReward.build(cls, kwargs, demos, seed)
        self.module = self._reward.module
        if not any(each.requires_grad for each in self.module.parameters()):
            raise OnlookerError(f"{cls.__name__} has no parameters to train. Give it some layers.")
        self.optimizer = FlatAdam(self.module.to(device).train().parameters())
        first = module_inputs(demos.action_space, demos.select(slice(1)).transitions())
        self._widths = [column.size for column in first]

    def rows(self, steps: Transitions) -> np.ndarray:
        *columns, terminated = module_inputs(self._reward.action_space, steps)
        return np.hstack([*columns, terminated[:, None]], dtype=np.float32)

    def __call__(self, rows: Tensor) -> Tensor:
        # Each is contiguous, so that the module may `view` it.
        *columns, terminated = (each.contiguous() for each in rows.split(self._widths, dim=1))
        rewards = call_reward_module(self.module, *columns, terminated.view(-1))
        if not rewards.requires_grad:
            raise OnlookerError(
                f"No gradient leads from the output of {type(self.module).__name__} to its "
                "parameters. Compute it in torch throughout, without detach or NumPy."
            )
        return rewards.float()

    def standardize(self, steps: Iterable[Transitions]) -> None:
        std = 1 / fitted_normalizer(map(self.rows, steps)).scale
        self.input_std = torch.tensor(std, dtype=torch.float32).to(self.optimizer.flat.device)

    def reward(self) -> Reward:
        return copy.copy(self._reward)

    def state(self) -> dict[str, np.ndarray]:
        tensors = {f"buffer.{name}": each for name, each in self.module.named_buffers()}
        tensors["input_std"] = torch.as_tensor(self.input_std)
        return {name: np.atleast_1d(each.cpu().numpy()) for name, each in tensors.items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        for name, each in self.module.named_buffers():
            each.copy_(torch.tensor(state[f"buffer.{name}"]).reshape(each.shape))
        self.input_std = torch.tensor(state["input_std"]).to(self.optimizer.flat.device)


def relu_network(inputs: int, units: int, rng: np.random.Generator) -> Network:
    return Network((inputs, units, units, 1), "relu").initialize(rng, output_gain=0.01)


def fitted_normalizer(parts: Iterable[np.ndarray], start: Normalizer | None = None) -> Normalizer:
    for rows in parts:
        start = Normalizer.fit(rows, start)
    assert start is not None
    return start.without_constants()


def changed_settings(settings: Any) -> dict[str, Any]:
    """Those that differ from their defaults."""
    return {name: getattr(settings, name) for name in changed(settings)}


def check_reward_net(settings: Any, built_in_only: Iterable[str]) -> None:
    """Refuse the settings that the choice of network leaves without effect."""
    check_network_settings("reward_net", settings.reward_net, settings.reward_net_kwargs)
    if settings.reward_net is None:
        return
    changed = changed_settings(settings)
    # The user's network is always given the action, and decides for itself whether to read it.
    refused = [name for name in (*built_in_only, "state_only") if changed.get(name)]
    if refused:
        raise OnlookerError(
            f"The setting {refused[0]} shapes the built-in network, and would change nothing in a "
            "reward_net. Drop it, and give your network's own arguments as reward_net_kwargs."
        )


def check_finite(loss: Tensor, rate_setting: str) -> None:
    if not loss.isfinite():
        raise OnlookerError(
            f"The reward network diverged to NaN. Lower {rate_setting}; a reward_net may also need "
            "to scale its inputs, which are in the task's own units."
        )
