"""A policy that acts through a module of Stable-Baselines3, sb3-contrib or SBX."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from ...demos.spaces import action_shape, describe, space_from_json, space_to_json
from ...errors import OnlookerError
from .policy import Policy
from .sb3_blueprint import Blueprint, is_jax, is_library_name
from .sb3_inputs import Inputs, is_image, parts_of, real
from .user_networks import choose_network, seeded


class SB3Policy(Policy):
    """For what our networks cannot mirror: CNNs, LSTMs, batch norm, stacked frames, JAX.

    It acts through `module`, which is anything with the library's `predict`, or else through the
    one that `blueprint` builds. Only a blueprint can be stored. A state is the pair of the
    earlier frames and the module's own state.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        inputs: Inputs,
        blueprint: Blueprint | None,
        module: Any = None,
    ) -> None:
        self._set_spaces(observation_space, action_space)
        self.inputs, self.blueprint = inputs, blueprint
        self.storable = blueprint is not None
        self._own_actions = action_space  # whose bounds the module squashes into
        if module is not None:
            self.module = module

    @cached_property
    def module(self) -> Any:
        assert self.blueprint is not None
        module = self.blueprint.build(self.inputs.space, library_actions(self._own_actions))
        if not (self.choices or module.squash_output):
            module.action_space = real(self._own_actions)  # so that it does not clip
        return module

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, Any]:
        """As in the library, images may have their channels first or last."""
        from stable_baselines3.common.preprocessing import maybe_transpose

        parts = parts_of(self.observation_space)
        if isinstance(observation, dict):
            observation = {k: maybe_transpose(observation[k], leaf) for k, leaf in parts.items()}
        elif is_image(self.observation_space) and np.ndim(observation) > 2:
            observation = maybe_transpose(np.asarray(observation), self.observation_space)
        return super().predict(observation, state, episode_start, deterministic)

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        """Seeds, since the module draws its own noise."""
        return rng.integers(2**31, size=(*shape, 1))

    def act(self, observations: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """As at the start of an episode. `predict` and `actor` carry the state along."""
        return self.step(observations, noise, None, None)[0]

    def step(
        self, observations: np.ndarray, noise: np.ndarray | None, state: Any, starts: Any
    ) -> tuple[np.ndarray, Any]:
        count, module = len(observations), self.module
        starts = np.zeros(count, bool) if starts is None else np.asarray(starts, bool).ravel()
        history, memory = state or (None, None)
        obs, history = self.inputs(observations, history, starts)
        seed = 0 if noise is None else int(noise.flat[0])
        with seeded(seed):
            if noise is not None:
                _draw_noise(getattr(module, "policy", module), seed, count)
            actions, memory = module.predict(obs, memory, starts, deterministic=noise is None)
        actions = np.reshape(actions, (count, -1))
        if self.choices:
            actions = self.choices.actions(actions.astype(np.int64))
        return actions, None if history is None and memory is None else (history, memory)

    def log_probability(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        import torch

        module = getattr(self.module, "policy", self.module)
        if not self.has_likelihood:
            raise OnlookerError(
                f"A {type(module).__name__} gives no probability of an action from one "
                "observation. Use an algorithm with a stochastic policy and no memory, such as "
                "PPO or SAC."
            )
        obs, _ = self.inputs(observations, None, np.ones(len(actions), bool))
        log_scale = 0.0
        if self.choices:
            actions = self.choices.indices(actions).reshape(len(actions), *self.choices.shape)
        elif module.squash_output:
            low, high = module.action_space.low.ravel(), module.action_space.high.ravel()
            actions = (2 * (actions - low) / (high - low) - 1).clip(-1 + 1e-6, 1 - 1e-6)
            log_scale = np.log((high - low) / 2).sum()
        if is_jax(module):
            actor = module.actor_state
            distribution = actor.apply_fn(actor.params, module.prepare_obs(obs)[0])
            return np.asarray(distribution.log_prob(actions)) - log_scale
        module.set_training_mode(False)
        tensor = module.obs_to_tensor(obs)[0]
        with torch.no_grad():
            if hasattr(module, "get_distribution"):
                distribution = module.get_distribution(tensor)
            else:
                mean, log_std, latent = module.actor.get_action_dist_params(tensor)
                distribution = module.actor.action_dist.proba_distribution(mean, log_std, **latent)
            given = torch.as_tensor(actions, dtype=torch.float32, device=module.device)
            return distribution.log_prob(given).cpu().numpy() - log_scale

    @property
    def has_likelihood(self) -> bool:  # type: ignore[override]
        module = getattr(self.module, "policy", self.module)
        if self.inputs.frames > 1 or hasattr(module, "lstm_actor"):
            return False
        if is_jax(module):
            return type(module).__module__.split(".")[1:2] in (["ppo"], ["sac"], ["tqc"])
        actor = getattr(module, "actor", None)
        return hasattr(module, "get_distribution") or hasattr(actor, "get_action_dist_params")

    def divergence(self, other: Policy, observations: np.ndarray) -> np.ndarray:
        raise OnlookerError(
            "A policy of an outside library has no KL divergence in closed form. Clone it with "
            "`recover --method bc`, and use the clone."
        )

    def for_spaces(self, observation_space: spaces.Space, action_space: spaces.Space) -> Self:
        fitted = copy.copy(self)
        fitted.inputs = self.inputs.reading(self.observation_space, observation_space)
        fitted._set_spaces(observation_space, action_space)
        return fitted

    def summary(self) -> dict[str, Any]:
        name = self.blueprint.policy_class if self.blueprint else type(self.module).__name__
        return {
            "distribution": f"that of {name}",
            "observation_space": describe(self.observation_space),
            "action_space": describe(self.action_space),
            "policy_kwargs": self.blueprint and self.blueprint.arguments,
            "stacked_frames": self.inputs.frames,
        }

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        if self.blueprint is None:
            raise OnlookerError(
                f"This {type(self.module).__name__} cannot be stored: its class, policy_kwargs and "
                "weights do not rebuild it. Record it, and clone that with `recover --method bc`."
            )
        arrays, header = self.inputs.contents()
        arrays |= {f"weights.{name}": array for name, array in self.blueprint.weights.items()}
        return arrays, {
            "model": "sb3",
            "observation_space": space_to_json(self.observation_space),
            "action_space": space_to_json(self.action_space),
            "own_action_space": space_to_json(self._own_actions),
            "policy_class": self.blueprint.policy_class,
            "policy_kwargs": self.blueprint.arguments,
            **header,
        }

    @classmethod
    def from_contents(
        cls, arrays: dict[str, np.ndarray], header: dict[str, Any], named: Any, lazy: bool = False
    ) -> Self:
        """`named` holds the user's classes. A `lazy` policy needs none, and only has a summary."""
        weights = {k.removeprefix("weights."): a for k, a in arrays.items() if k[:8] == "weights."}
        blueprint = Blueprint(header["policy_class"], header["policy_kwargs"], weights)
        if not lazy:
            own = [name for name in blueprint.names() if not is_library_name(name)]
            # One class that is given cannot stand for several.
            named = [named, named] if len(set(own)) > 1 and isinstance(named, str | type) else named
            blueprint = replace(blueprint, own={name: choose_network(name, named) for name in own})
        observation_space, action_space, own_actions = (
            space_from_json(header[f"{name}_space"])
            for name in ("observation", "action", "own_action")
        )
        inputs = Inputs.from_contents(arrays, header)
        policy = cls(observation_space, action_space, inputs, blueprint)
        policy._own_actions = own_actions
        if not lazy:
            _ = policy.module  # a class that does not fit shows now
        return policy


def library_actions(space: spaces.Space) -> spaces.Space:
    """As the library takes them: choices in one row, counted from 0."""
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec.ravel())
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary(action_shape(space)[0])
    return space


def _draw_noise(module: Any, seed: int, count: int) -> None:
    """The noise that a module keeps between calls: JAX's key, and gSDE's matrices."""
    if is_jax(module):
        import jax

        module.key, module.noise_key = jax.random.split(jax.random.PRNGKey(seed))
    elif getattr(getattr(module, "actor", module), "use_sde", False):
        module.reset_noise(count)
