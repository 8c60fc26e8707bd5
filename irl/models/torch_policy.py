"""A policy whose network is a torch module of the user's own."""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from ...demos.demos import Demos
from ...demos.spaces import action_shape, space_from_json, space_to_json
from ...errors import OnlookerError
from .action_units import ActionUnits
from .distributions import ActionDistribution, advice
from .normalizer import Normalizer
from .policy import Policy
from .policy_files import describe_torch_policy
from .user_inputs import in_shape, input_normalizer, sample_rows
from .user_networks import (
    build_network,
    check_restored,
    check_round_trip,
    copy_network,
    device_of,
    evaluating,
    network_contents,
    restore_network,
    seeded,
    user_code,
    warn_unless_rebuilt,
)

_PROBE_ROWS = 3
_CHUNK = 1024  # rows in one pass

log = logging.getLogger(__name__)


class TorchPolicy(Policy):
    """The policy of `module`, whose `forward(obs)` returns a torch Distribution over actions.

    `obs` holds float32 rows, as `demos.observations` does. A module that cannot read rows gets
    them in the shape of the observation space. `kwargs` are the JSON arguments with which
    `type(module)(observation_space, action_space, **kwargs)` builds it again. A `Task` may stand
    in for the `demos`.
    """

    def __init__(
        self, module: nn.Module, demos: Any, kwargs: Mapping[str, Any] | None = None
    ) -> None:
        if not isinstance(module, nn.Module):
            raise OnlookerError(f"TorchPolicy takes an instance of torch.nn.Module, not {module}.")
        self._adopt(module, kwargs, demos.observation_space, demos.action_space)
        known = isinstance(demos, Demos)
        self._try(demos.observations if known else sample_rows(demos.observation_space))
        self.origin = demos.origin
        network_contents(module, kwargs)
        warn_unless_rebuilt(self._check_round_trip)

    @classmethod
    def build(
        cls,
        network: Any,
        kwargs: Mapping[str, Any],
        source: Any,
        observations: np.ndarray,
        seed: int,
        norm_obs: bool,
    ) -> "TorchPolicy":
        """A new policy to train, for the spaces of `source`, tried on some `observations`."""
        both = source.observation_space, source.action_space
        policy = cls.__new__(cls)
        policy._adopt(build_network(network, *both, kwargs, seed).eval(), kwargs, *both)
        if norm_obs:
            policy.normalizer = input_normalizer(source.observation_space, norm_obs=True)
        with seeded(seed):  # lazy layers draw their weights now
            policy._try(observations)
        policy._check_round_trip()
        distribution = policy.copy().distribution(torch.tensor(policy._probe))
        if not distribution.log_prob(distribution.mode().detach()).requires_grad:
            raise OnlookerError(
                f"{policy._name} cannot be trained: its distribution depends on no parameter "
                "that needs a gradient. Assign its layers to attributes, and detach nothing."
            )
        if not ActionUnits.of(source.action_space).ordinary:
            log.warning(
                "The bounds of these actions are far from ±1, and %s acts in the task's own "
                "units. Have it scale its mean and standard deviation to its action_space.",
                policy._name,
            )
        return policy

    def distribution(self, inputs: Tensor) -> ActionDistribution:
        """π(·|s) for `normalizer(observations)`, in the module's present mode, with gradients."""
        return self._forward(self.module, inputs if self._order is None else inputs[:, self._order])

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        """Seeds, since torch draws the samples."""
        return rng.integers(2**62, size=(*shape, 1))

    def act(self, observations: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        if noise is None:
            actions = self._map(ActionDistribution.mode, observations)
        else:
            with seeded(int(noise.flat[0]), device_of(self.module)):
                actions = self._map(ActionDistribution.sample, observations)
        if not np.isfinite(actions).all():
            raise OnlookerError(f"{self._name} gave NaN or infinite actions. Check its forward.")
        return self.choices.actions(actions.astype(np.int64)) if self.choices else actions

    def log_probability(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return self._map(ActionDistribution.log_prob, observations, self.targets(actions))

    def residuals(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return self._map(ActionDistribution.residuals, observations, actions)

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        raise OnlookerError(
            f"This needs a built-in policy, and not your own {self._name}. Record it with "
            "`record --policy`, and clone that with `recover --method bc`."
        )

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, header = network_contents(self.module, self.kwargs)
        arrays |= self.normalizer.arrays("observations")
        arrays |= {"probe.inputs": self._probe, "probe.outputs": self._probed(self.module)}
        if self._order is not None:
            arrays["order"] = self._order
        return arrays, {
            "model": "torch",
            "observation_space": space_to_json(self.observation_space),
            "action_space": space_to_json(self.action_space),
            "network_spaces": [space_to_json(space) for space in self._network_spaces],
            "shaped": self._shaped,
            "distribution": self._kind,
            **header,
        }

    @classmethod
    def from_contents(
        cls, arrays: dict[str, np.ndarray], header: dict[str, Any], network: Any
    ) -> "TorchPolicy":
        observation_space, action_space = map(space_from_json, header["network_spaces"])
        module = restore_network(arrays, header, observation_space, action_space, network)
        policy = cls.__new__(cls)
        policy._adopt(module, header["network_kwargs"], observation_space, action_space)
        both = header["observation_space"], header["action_space"]
        policy._set_spaces(*map(space_from_json, both))
        policy.normalizer = Normalizer.from_arrays(arrays, "observations")
        policy._order, policy._probe = arrays.get("order"), arrays["probe.inputs"]
        policy._shaped, policy._kind = header["shaped"], header["distribution"]
        check_restored(module, header, arrays["probe.outputs"], policy._probed)
        return policy

    def summary(self) -> dict[str, Any]:
        return describe_torch_policy(self.contents()[1])

    @property
    def gaussian(self) -> bool:
        return self._kind == "Normal"

    @property
    def trainable(self) -> bool:
        return any(each.requires_grad for each in self.module.parameters())

    @property
    def _name(self) -> str:
        return type(self.module).__name__

    def _adopt(
        self,
        module: nn.Module,
        kwargs: Mapping[str, Any] | None,
        observation_space: spaces.Space,
        action_space: spaces.Space,
    ) -> None:
        self._set_spaces(observation_space, action_space)
        self.module, self.kwargs = module, kwargs
        self.normalizer = input_normalizer(observation_space, norm_obs=False)
        self._network_spaces = observation_space, action_space  # those that it was built for
        self._order: np.ndarray | None = None  # lays our rows out as the module's
        self._shaped = False

    def _copy_model(self, order: np.ndarray | None) -> None:
        self.module = copy_network(self.module)
        if order is not None:
            self.normalizer = self.normalizer.rearranged(order)
            back = np.argsort(order)
            self._order = back if self._order is None else back[self._order]

    def _try(self, observations: np.ndarray) -> None:
        """Find how the module takes observations, and check what it returns."""
        rows = np.linspace(0, len(observations) - 1, _PROBE_ROWS).astype(int)
        self._probe = self.normalizer(observations[rows])
        try:
            with warnings.catch_warnings(action="ignore"):  # torch's, if rows are taken for a dict
                self._probed(self.module)
        except OnlookerError as error:
            if isinstance(self.observation_space, spaces.Box) and (
                len(self.observation_space.shape) == 1
            ):
                raise
            self._shaped = True
            try:
                self._probed(self.module)
            except OnlookerError as other:
                if str(other) == str(error):
                    raise
                raise OnlookerError(
                    f"Given rows of shape {self._probe.shape}: {error} Given them in the shape "
                    f"of the observation space: {other}"
                ) from error

    def _probed(self, module: nn.Module) -> np.ndarray:
        """What tells this network from another, on a few inputs."""
        name = f"{self._name}.forward"
        with evaluating(module):
            inputs = torch.tensor(self._probe, device=device_of(module))
            distribution = self._forward(module, inputs)
            distribution.check(name)
            self._kind = ", ".join(dict.fromkeys(type(p).__name__ for p in distribution.parts))
            with user_code(f"The distribution of {name}"):
                actions = distribution.mode().float()
                if self.choices:  # rounding may change which choice is the likeliest
                    actions = torch.zeros_like(actions)
                log_probs = distribution.log_prob(actions).clamp(min=-20)
        return torch.column_stack([actions, log_probs]).cpu().numpy()

    def _check_round_trip(self) -> None:
        check_round_trip(self.module, self.kwargs, *self._network_spaces, self._probed)

    def _forward(self, module: nn.Module, rows: Tensor) -> ActionDistribution:
        observation_space, action_space = self._network_spaces
        with user_code(f"{self._name}.forward"):
            result = module(in_shape(observation_space, rows) if self._shaped else rows)
        parts = result if isinstance(result, list | tuple) else [result]
        if not all(isinstance(part, torch.distributions.Distribution) for part in parts):
            raise OnlookerError(
                f"{self._name}.forward returned a {type(result).__name__}, and not a torch "
                f"Distribution. {advice(action_space)}"
            )
        return ActionDistribution(parts, len(rows), action_space)

    def _map(self, method: Any, observations: np.ndarray, *columns: np.ndarray) -> np.ndarray:
        """A method of the distribution, for any number of rows."""
        results, device = [], device_of(self.module)
        with evaluating(self.module):
            for start in range(0, len(observations), _CHUNK):
                rows = slice(start, start + _CHUNK)
                inputs = torch.from_numpy(self.normalizer(observations[rows])).to(device)
                others = [torch.tensor(column[rows], device=device) for column in columns]
                distribution = self.distribution(inputs)
                with user_code(f"The distribution of {self._name}.forward"):
                    results.append(method(distribution, *others).float().cpu().numpy())
        return np.concatenate(results)


class DeterministicActions(nn.Module):
    """From raw float32 rows to the flat actions of `predict(deterministic=True)`, for exports."""

    def __init__(self, policy: TorchPolicy) -> None:
        super().__init__()
        self.policy = policy.copy()
        self.module = self.policy.module

    def forward(self, rows: Tensor) -> Tensor:
        normalizer, space = self.policy.normalizer, self.policy.action_space
        limit = np.where(normalizer.adapts, normalizer.limit, np.inf)  # type: ignore[arg-type]
        mean, scale, most = (_floats(a) for a in (normalizer.mean, normalizer.scale, limit))
        actions = self.policy.distribution(((rows - mean) * scale).clamp(-most, most)).mode()
        if isinstance(space, spaces.Box):
            return actions.clamp(_floats(space.low), _floats(space.high))
        assert self.policy.choices
        return (actions + torch.tensor(self.policy.choices.first)).reshape(-1, *action_shape(space))


def _floats(values: np.ndarray) -> Tensor:
    return torch.tensor(values.ravel(), dtype=torch.float32)
