"""What the learners share that act for a while, learn from those steps, and forget them."""

from dataclasses import dataclass

import numpy as np

from ..accel.network import Network, network_for
from ..accel.ppo_fused import Samples
from ..envs.rollout import Rollout, Runner
from ..envs.task import Task
from ..models.normalizer import Normalizer
from ..models.policy import HeadedPolicy, Policy, cannot_train
from ..runtime import Runtime
from ..settings import check_positive, check_range
from .advantages import ReturnScale, generalized_advantages
from .base import Objective, SharedSettings, diverged


@dataclass(frozen=True, kw_only=True)
class OnPolicySettings(SharedSettings):
    n_steps: int | None = None  # per environment and update; with None one update fills a stage
    log_std_init: float = -0.5

    def __post_init__(self) -> None:
        check_positive(self, ["n_steps"])
        check_range(self, ["log_std_init"], -20, 20)
        super().__post_init__()

    @property
    def steps_per_env(self) -> int | None:
        return self.n_steps


class OnPolicyAgent:
    """Collects one rollout and estimates its advantages. A subclass learns from them."""

    def __init__(
        self, settings: OnPolicySettings, task: Task, runtime: Runtime, init: Policy | None
    ) -> None:
        if isinstance(init, HeadedPolicy):
            raise cannot_train()
        self.settings, self.runtime = settings, runtime
        self._rng = np.random.default_rng(runtime.seed)  # for first weights
        spaces = task.observation_space, task.action_space
        if init is None:
            self.policy = Policy.create(
                *spaces, self._rng, settings.net_arch, settings.activation, settings.log_std_init
            )
        else:
            self.policy = init.for_spaces(*spaces)
        # New statistics would change what a given policy does before it has learned anything.
        self._adapts_normalizer = settings.norm_obs and init is None
        self._return_scale = ReturnScale(settings.n_envs, settings.gamma, settings.norm_reward)
        self._updates = 0

    def advance(
        self, runner: Runner, objective: Objective, remaining: float
    ) -> tuple[Rollout, np.ndarray, dict[str, float]]:
        settings, policy = self.settings, self.policy
        rng = np.random.default_rng([self.runtime.seed, self._updates])
        length = settings.update_steps // settings.n_envs
        noise = policy.noise(rng, length, settings.n_envs)
        rollout = runner.collect(lambda seen, step: policy.act(seen, noise[step]), length)
        rewards = objective(rollout)
        samples = self._samples(rollout, rewards, remaining)
        self._learn(samples, rng, settings.rate(remaining))
        self._updates += 1

        new = policy.log_probability(rollout.transitions.observations, rollout.sampled_actions)
        log_ratio = np.minimum(new - samples.log_probabilities, 20)
        if not (np.isfinite(log_ratio).all() and np.isfinite(self._values(samples.inputs[:1]))):
            raise diverged(settings)
        return rollout, rewards, self._figures(samples, log_ratio)

    def state(self) -> dict[str, np.ndarray]:
        return {
            "updates": np.array([self._updates]),
            **self.policy.normalizer.arrays("observations"),
            **self._return_scale.spread.arrays("returns"),
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._updates = state["updates"].item()
        self.policy.normalizer = Normalizer.from_arrays(state, "observations")
        self._return_scale.spread = Normalizer.from_arrays(state, "returns")

    def _new_critic(self) -> Network:
        # Near zero: a random first value function is larger than the normalised rewards, and the
        # actor would spend its first updates chasing it.
        sizes = (*self.settings.net_arch, 1)
        critic = network_for(self.policy.observation_space, sizes, self.settings.activation)
        return critic.initialize(self._rng, output_gain=0.01)

    def _samples(self, rollout: Rollout, rewards: np.ndarray, remaining: float) -> Samples:
        settings, policy = self.settings, self.policy
        observations, _, next_observations, terminated, _ = rollout.transitions
        old = policy.log_probability(observations, rollout.sampled_actions)
        ranges = self._clip_ranges(rollout, old, remaining)
        if self._adapts_normalizer:
            policy.normalizer = policy.normalizer.updated(observations)
        self._return_scale.observe(rewards, rollout.ended)

        length = len(rollout) // rollout.n_envs
        continues = ~rollout.ended
        continues[length - 1 :: length] = False
        inputs = policy.normalizer(observations)
        values = self._values(inputs)
        next_values = np.roll(values, -1, axis=0)
        next_values[~continues] = self._values(policy.normalizer(next_observations[~continues]))
        advantages = generalized_advantages(
            self._return_scale(rewards)[:, None],
            values,
            next_values,
            terminated,
            continues,
            settings.gamma,
            getattr(settings, "gae_lambda", 1.0),
        )
        actions = policy.targets(rollout.sampled_actions)
        return Samples(inputs, actions, old, advantages[:, 0], (advantages + values)[:, 0], ranges)

    def _clip_ranges(self, rollout: Rollout, old: np.ndarray, remaining: float) -> np.ndarray:
        """(N, 2) the least and greatest ratio π/π_old that the update still gains from."""
        return np.tile([0.0, np.inf], (len(rollout), 1))

    def _figures(self, samples: Samples, log_ratio: np.ndarray) -> dict[str, float]:
        return {"approx_kl": float(np.mean(np.expm1(log_ratio) - log_ratio))}

    def _values(self, inputs: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _learn(self, samples: Samples, rng: np.random.Generator, rate: float) -> None:
        raise NotImplementedError


def minibatches(count: int, size: int, epochs: int, rng: np.random.Generator) -> list[np.ndarray]:
    edges = range(size, count, size)
    return [rows for _ in range(epochs) for rows in np.split(rng.permutation(count), edges)]
