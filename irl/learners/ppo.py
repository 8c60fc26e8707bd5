"""Proximal policy optimisation (Schulman et al., 2017).

Maximises mean min(rA, clip(r, 1 ± ε) A), where r = π(a|s) / π_old(a|s) and A is the GAE advantage.

Departures from Stable-Baselines3: actor and critic have an optimiser and a gradient clip each, so
they can train in parallel and there is no `vf_coef`; the critic starts near zero; observation
statistics change between rollouts and not within one, so each rollout has one policy that acted.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...errors import OnlookerError, unknown
from ..envs.rollout import Rollout, Runner
from ..envs.task import Task
from ..models.network import ACTIVATIONS, Network, Trainer
from ..models.normalizer import Normalizer
from ..models.policy import HeadedPolicy, Policy, cannot_train
from ..runtime import Runtime, limit_threads
from ..settings import check_positive, check_range
from . import ppo_fused
from .advantages import generalized_advantages, running_returns
from .base import Objective
from .ppo_fused import Samples, StepSizes

STAGE_STEPS = 16_384
_REWARD_LIMIT = 10.0


@dataclass(frozen=True, kw_only=True)
class PPO:
    n_envs: int = 16
    n_steps: int | None = None  # per environment and update; by default one update fills a stage
    stage_steps: int | None = None  # by default 16,384, or one update where n_steps is given
    batch_size: int = 256
    n_epochs: int = 10
    learning_rate: float = 1e-3
    decay_learning_rate: bool = True  # linearly, to zero at the end of the budget
    clip_range: float = 0.2
    decay_clip_range: bool = False
    gamma: float = 0.99
    gae_lambda: float = 0.95
    ent_coef: float = 0.0
    max_grad_norm: float = 0.5
    net_arch: tuple[int, ...] = (64, 64)  # hidden layers of actor and critic
    activation: str = "tanh"
    log_std_init: float = -0.5
    norm_obs: bool = True
    norm_reward: bool = True  # divide rewards by the running spread of the discounted return
    critic_warmup: int = 1  # updates that train only the critic, after a start from a policy
    fused: bool = True  # false computes the gradients with torch's autograd

    def __post_init__(self) -> None:
        check_positive(self, ["n_envs", "n_steps", "stage_steps", "batch_size", "n_epochs"])
        check_positive(self, ["clip_range", "max_grad_norm"])
        check_range(self, ["learning_rate", "ent_coef", "critic_warmup"], 0)
        check_range(self, ["gamma", "gae_lambda"], 0, 1)
        check_range(self, ["log_std_init"], -20, 20)
        if self.activation not in ACTIVATIONS:
            raise unknown("activation", self.activation, ACTIVATIONS)
        if min(self.net_arch, default=1) < 1:
            raise OnlookerError(f"Every layer of net_arch needs a unit, unlike {self.net_arch}.")
        if self.steps_per_stage % self.update_steps:
            raise OnlookerError(
                f"stage_steps={self.stage_steps} is not a whole number of updates. "
                f"Choose a multiple of {self.update_steps if self.n_steps else self.n_envs}."
            )

    @property
    def update_steps(self) -> int:
        n_steps = self.n_steps or math.ceil((self.stage_steps or STAGE_STEPS) / self.n_envs)
        return self.n_envs * n_steps

    @property
    def steps_per_stage(self) -> int:
        return self.stage_steps or self.update_steps

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "PPOAgent":
        if isinstance(init, HeadedPolicy):
            raise cannot_train()
        return PPOAgent(self, task, runtime, init)


class PPOAgent:
    def __init__(self, settings: PPO, task: Task, runtime: Runtime, init: Policy | None) -> None:
        self.settings = settings
        self.runtime = runtime
        rng = np.random.default_rng(runtime.seed)
        spaces = task.observation_space, task.action_space
        if init is None:
            self.policy = Policy.create(
                *spaces, rng, settings.net_arch, settings.activation, settings.log_std_init
            )
        else:
            self.policy = init.for_spaces(*spaces)
        # New statistics would change what a given policy does before it has learned anything.
        self._adapts_normalizer = settings.norm_obs and init is None
        self._warmup = 0 if init is None else settings.critic_warmup
        sizes = (self.policy.network.sizes[0], *settings.net_arch, 1)
        batch_size = min(settings.batch_size, settings.update_steps)
        self.actor = Trainer(self.policy.network, batch_size)
        # Near zero: a random first value function is larger than the normalised rewards, and the
        # actor would spend its first updates chasing it.
        critic = Network(sizes, settings.activation).initialize(rng, output_gain=0.01)
        self.critic = Trainer(critic, batch_size)
        self._return_spread = Normalizer.identity(1)
        self._open_returns = np.zeros(settings.n_envs)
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

        samples = self._samples(rollout, rewards)
        sizes = StepSizes(
            settings.learning_rate * (remaining if settings.decay_learning_rate else 1.0),
            settings.clip_range * (remaining if settings.decay_clip_range else 1.0),
            settings.ent_coef,
            settings.max_grad_norm,
        )
        edges = range(settings.batch_size, len(rollout), settings.batch_size)
        minibatches = [
            rows
            for _ in range(settings.n_epochs)
            for rows in np.split(rng.permutation(len(rollout)), edges)
        ]
        self._learn(samples, minibatches, sizes)
        self._updates += 1

        new = policy.log_probability(rollout.transitions.observations, rollout.sampled_actions)
        log_ratio = np.minimum(new - samples.log_probabilities, 20)
        if not (np.isfinite(log_ratio).all() and np.isfinite(self.critic.network.parameters).all()):
            raise OnlookerError("PPO diverged to NaN. Lower learning_rate, or rescale the reward.")
        figures = {
            "approx_kl": float(np.mean(np.expm1(log_ratio) - log_ratio)),
            "clip_fraction": float(np.mean(np.abs(np.expm1(log_ratio)) > sizes.clip_range)),
        }
        return rollout, rewards, figures

    def _samples(self, rollout: Rollout, rewards: np.ndarray) -> Samples:
        settings, policy = self.settings, self.policy
        observations, _, next_observations, terminated, _ = rollout.transitions
        old = policy.log_probability(observations, rollout.sampled_actions)
        if self._adapts_normalizer:
            policy.normalizer = policy.normalizer.updated(observations)
        ended = rollout.ended.reshape(rollout.n_envs, -1)
        if settings.norm_reward:
            by_env = rewards.reshape(ended.shape).astype(np.float64)
            returns = running_returns(by_env, ended, self._open_returns, settings.gamma)
            self._return_spread = self._return_spread.updated(returns.reshape(-1, 1))
            rewards = np.clip(rewards * self._return_spread.scale, -_REWARD_LIMIT, _REWARD_LIMIT)

        continues = ~rollout.ended
        continues[ended.shape[1] - 1 :: ended.shape[1]] = False
        inputs = policy.normalizer(observations)
        values = self.critic.network(inputs)
        next_values = np.roll(values, -1, axis=0)
        next_values[~continues] = self.critic.network(
            policy.normalizer(next_observations[~continues])
        )
        advantages = generalized_advantages(
            rewards[:, None].astype(np.float32),
            values,
            next_values,
            terminated,
            continues,
            settings.gamma,
            settings.gae_lambda,
        )
        actions = rollout.sampled_actions - policy.first_action
        return Samples(inputs, actions, old, advantages[:, 0], (advantages + values)[:, 0])

    def _learn(self, samples: Samples, minibatches: list[np.ndarray], sizes: StepSizes) -> None:
        actor = None if self._updates < self._warmup else self.actor
        threads, device = self.runtime.threads, self.runtime.device
        if self.settings.fused and device == "cpu":
            ppo_fused.update(actor, self.critic, samples, minibatches, sizes, threads)
        else:
            from . import ppo_autograd

            with limit_threads(threads):
                ppo_autograd.update(actor, self.critic, samples, minibatches, sizes, device)

    def state(self) -> dict[str, np.ndarray]:
        return {
            "actor": self.actor.network.parameters,
            "actor.moments": self.actor.moments,
            "critic": self.critic.network.parameters,
            "critic.moments": self.critic.moments,
            "counts": np.array([self._updates, self.actor.steps, self.critic.steps]),
            **self.policy.normalizer.arrays("observations"),
            **self._return_spread.arrays("returns"),
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        for name, trainer in (("actor", self.actor), ("critic", self.critic)):
            trainer.network.parameters[:] = state[name]
            trainer.moments[:] = state[f"{name}.moments"]
        self._updates, self.actor.steps, self.critic.steps = state["counts"].tolist()
        self.policy.normalizer = Normalizer.from_arrays(state, "observations")
        self._return_spread = Normalizer.from_arrays(state, "returns")
