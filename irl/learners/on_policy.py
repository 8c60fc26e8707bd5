"""What the learners share that act for a while, learn from those steps, and forget them."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
from gymnasium import spaces

from ...demos.layout import Layout
from ..accel.kernels import forward_raw
from ..accel.network import Network
from ..accel.ppo_fused import Samples
from ..envs.rollout import Rollout, Runner, sample_steps
from ..envs.task import Task
from ..models.action_units import ActionUnits
from ..models.networks import network_for
from ..models.normalizer import Normalizer
from ..models.policy import Policy, cannot_train
from ..models.user_networks import seeded
from ..runtime import Runtime
from ..settings import names, warn_unused
from .advantages import ReturnScale, generalized_advantages
from .base import Objective, diverged


class OnPolicyAgent:
    """Collects one rollout and estimates its advantages. A subclass learns from them.

    `settings` has the fields of `SharedSettings`, and `log_std_init`. The subclass trains
    `_policy`, which is `policy` in the units of `ActionUnits`.
    """

    has_critic = True
    own_policies: tuple[type, ...] = (Policy,)  # whose networks are ours

    def __init__(self, settings: Any, task: Task, runtime: Runtime, init: Policy | None) -> None:
        self.settings, self.runtime = settings, runtime
        self._rng = np.random.default_rng(runtime.seed)  # for first weights
        self._policy = self._first_policy(task, init)
        self.built_in = type(self._policy) in self.own_policies
        self._units = ActionUnits(np.zeros(0), np.ones(0))
        if self.built_in:
            self._units = ActionUnits.of(task.action_space, init and self._policy)
            if init is not None:
                self._policy = self._units.inverse.policy(self._policy)
        # New statistics would change what a given policy does before it has learned anything.
        self._adapts_normalizer = settings.norm_obs and init is None
        # A user's network takes pixels and more as they are, which would not suit our critic.
        self._critic_normalizer = Normalizer.for_space(task.observation_space)
        self._return_scale = ReturnScale(settings.n_envs, settings.gamma, settings.norm_reward)
        self._updates = 0
        self._warn_unused(task, init)

    @property
    def policy(self) -> Policy:
        return self._units.policy(self._policy)

    def advance(
        self, runner: Runner, objective: Objective, remaining: float
    ) -> tuple[Rollout, np.ndarray, dict[str, float]]:
        settings, acting, device = self.settings, self.policy, self.runtime.device
        rng = np.random.default_rng([self.runtime.seed, self._updates])
        length = settings.update_steps // settings.n_envs
        noise = acting.noise(rng, length, settings.n_envs)
        rollout = runner.collect(_sampler(acting, noise), length)
        rewards = objective(rollout)
        samples = self._samples(rollout, rewards, remaining)
        # A user's distribution may have to sample its entropy.
        with nullcontext() if self.built_in else seeded(rng.integers(2**62).item(), device):
            log_ratio = self._update(rollout, samples, rng, settings.rate(remaining))
        self._updates += 1
        value = self._values(samples.critic_inputs[:1])
        if not (np.isfinite(log_ratio).all() and np.isfinite(value)):
            raise diverged(settings)
        metrics = self._metrics(samples, log_ratio)
        return rollout, rewards, metrics | {"learning_rate": settings.rate(remaining)}

    def state(self) -> dict[str, np.ndarray]:
        return {
            "updates": np.array([self._updates]),
            **self._policy.normalizer.arrays("observations"),
            **self._return_scale.state(),
            **(self._units.state() if self.built_in else self._critic_normalizer.arrays("values")),
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._updates = state["updates"].item()
        self._policy.normalizer = Normalizer.from_arrays(state, "observations")
        self._return_scale.restore(state)
        if self.built_in:
            self._units = self._units.restored(state)
        else:
            self._critic_normalizer = Normalizer.from_arrays(state, "values")

    def _update(
        self, rollout: Rollout, samples: Samples, rng: np.random.Generator, rate: float
    ) -> np.ndarray:
        """Learn, and return ln π/π_old of each step."""
        self._learn(samples, rng, rate)
        actions = self._units.inverse.actions(rollout.sampled_actions)
        new = self._policy.log_probability(rollout.transitions.observations, actions)
        return np.minimum(new - samples.log_probabilities, 20)

    def _first_policy(self, task: Task, init: Policy | None) -> Policy:
        settings, both = self.settings, (task.observation_space, task.action_space)
        if init is not None:
            if not init.trainable:
                raise cannot_train()
            return init.for_spaces(*both)
        if getattr(settings, "policy_net", None) is None:
            shape = settings.net_arch, settings.activation, settings.log_std_init
            return Policy.create(*both, self._rng, *shape)
        from ..models.torch_policy import TorchPolicy

        obs = sample_steps(task).transitions.observations
        network = settings.policy_net, settings.policy_net_kwargs
        return TorchPolicy.build(*network, task, obs, self.runtime.seed, settings.norm_obs)

    def _warn_unused(self, task: Task, init: Policy | None) -> None:
        settings = self.settings
        if not isinstance(task.action_space, spaces.Box):
            warn_unused(settings, ["log_std_init"], "on discrete actions")
        elif init is not None or not self.built_in:
            warn_unused(settings, ["log_std_init"], "on a given policy or policy_net")
        if init is None and bool(getattr(settings, "critic_warmup", 0)):
            warn_unused(settings, ["critic_warmup"], "on a start from scratch")
        if init is None and hasattr(settings, "max_first_kl"):
            warn_unused(settings, ["max_first_kl"], "on a start from scratch")
        if init is None:
            if not Layout.of(task.observation_space).plain.any():
                warn_unused(settings, ["norm_obs"], "on images and graphs")
            return
        given: Any = init
        kept: dict[str, Any]
        if self.built_in:
            kept = {"net_arch": given.network.sizes[1:-1], "activation": given.network.activation}
        else:
            kept = {"policy_net": type(given.module), "policy_net_kwargs": given.kwargs}
        differing = {n for n in names(settings) if kept.get(n) != getattr(settings, n)}
        reason = "on the policy of --init, which stays as it was built"
        warn_unused(settings, differing & {"norm_obs", "policy_net", "policy_net_kwargs"}, reason)
        reason += ". It shapes the critic alone" if self.has_critic else ""
        warn_unused(settings, differing & {"net_arch", "activation"}, reason)

    def _new_critic(self) -> Network:
        # Near zero: a random first value function is larger than the normalised rewards, and the
        # actor would spend its first updates chasing it.
        sizes = (*self.settings.net_arch, 1)
        critic = network_for(self._policy.observation_space, sizes, self.settings.activation)
        return critic.initialize(self._rng, output_gain=0.01)

    def _samples(self, rollout: Rollout, rewards: np.ndarray, remaining: float) -> Samples:
        settings, policy = self.settings, self._policy
        obs, _, next_obs, terminated, _ = rollout.transitions
        actions = self._units.inverse.actions(rollout.sampled_actions)
        old = policy.log_probability(obs, actions)
        ranges = self._clip_ranges(obs, actions, old, remaining)
        if self._adapts_normalizer:
            policy.normalizer = policy.normalizer.updated(obs)
        if settings.norm_obs and not self.built_in:
            self._critic_normalizer = self._critic_normalizer.updated(obs)
        self._return_scale.observe(rewards, rollout.ended, terminated)

        length = len(rollout) // rollout.n_envs
        continues = ~rollout.ended
        continues[length - 1 :: length] = False
        inputs = policy.normalizer.lazily(obs)
        normalizer = policy.normalizer if self.built_in else self._critic_normalizer
        critic_inputs = inputs if self.built_in else normalizer.lazily(obs)
        values = self._values(critic_inputs)
        next_values = np.roll(values, -1, axis=0)
        next_values[~continues] = self._values(normalizer.lazily(next_obs[~continues]))
        advantages = generalized_advantages(
            self._return_scale(rewards, terminated)[:, None],
            values,
            next_values,
            terminated,
            continues,
            settings.gamma,
            getattr(settings, "gae_lambda", 1.0),
        )
        returns, targets = (advantages + values)[:, 0], policy.targets(actions)
        return Samples(inputs, targets, old, advantages[:, 0], returns, ranges, critic_inputs)

    def _clip_ranges(
        self, obs: np.ndarray, actions: np.ndarray, old: np.ndarray, remaining: float
    ) -> np.ndarray:
        """(N, 2) the least and greatest ratio π/π_old that the update still gains from."""
        return np.tile([0.0, np.inf], (len(obs), 1))

    def _metrics(self, samples: Samples, log_ratio: np.ndarray) -> dict[str, float]:
        """Of the whole rollout, under Stable-Baselines3's names. The critic's precede its steps."""
        advantages, (low, high) = samples.advantages.astype(float), samples.clip_ranges.T
        ratio, scaled = (
            np.exp(log_ratio),
            (advantages - advantages.mean()) / (advantages.std() + 1e-8),
        )
        surrogate = np.minimum(ratio * scaled, ratio.clip(low, high) * scaled)
        metrics = {"approx_kl": approx_kl(log_ratio)}
        if np.isfinite(high).any():
            metrics["clip_fraction"] = float(np.mean((ratio < low) | (ratio > high)))
        metrics["policy_gradient_loss"] = -float(surrogate.mean())
        metrics["entropy"] = -float(samples.log_probabilities.mean())
        if self.has_critic:
            variance = float(samples.returns.var(dtype=float))
            metrics["value_loss"] = float(np.square(advantages).mean())
            metrics["explained_variance"] = (
                1 - float(advantages.var()) / variance if variance else 0.0
            )
        return metrics | self._grad_norms()

    def _grad_norms(self) -> dict[str, float]:
        """Of the last step of each network that has taken one."""
        models = {name: getattr(self, name, None) for name in ("actor", "critic")}
        norms = {f"{name}_grad_norm": each and each.grad_norm for name, each in models.items()}
        return {name: norm for name, norm in norms.items() if norm is not None}

    def _values(self, inputs: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _learn(self, samples: Samples, rng: np.random.Generator, rate: float) -> None:
        raise NotImplementedError


def _sampler(policy: Policy, noise: np.ndarray) -> Callable[[np.ndarray, int], np.ndarray]:
    """`policy.act` with each step's noise. A plain network takes one compiled call."""
    is_plain = type(policy) is Policy and not policy.network.reserved
    if not is_plain or policy.normalizer.adapts is not None:
        return lambda obs, step: policy.act(obs, noise[step])
    layout, own = policy.network.layout, policy.normalizer
    statistics = own.mean, own.scale, own.limit
    return lambda obs, step: policy.sampled(forward_raw(*layout, obs, *statistics), noise[step])


def approx_kl(log_ratio: np.ndarray) -> float:
    return float(np.mean(np.expm1(log_ratio) - log_ratio))


def minibatches(count: int, size: int, epochs: int, rng: np.random.Generator) -> list[np.ndarray]:
    edges = range(size, count, size)
    return [rows for _ in range(epochs) for rows in np.split(rng.permutation(count), edges)]
