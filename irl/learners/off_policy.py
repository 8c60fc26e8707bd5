"""What the learners share that keep their steps in a replay buffer."""

import logging
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from gymnasium import spaces

from ...demos.layout import row_type
from ...demos.spaces import describe, width
from ...errors import OnlookerError
from ..accel.network import Network, Trainer, network_for
from ..envs.actors import random_actor
from ..envs.rollout import Rollout, Runner
from ..envs.task import Task
from ..models.normalizer import Normalizer
from ..models.policy import Head, HeadedPolicy, Policy
from ..runtime import Runtime
from ..settings import check_positive, check_range
from .advantages import ReturnScale
from .base import Objective, SharedSettings, diverged
from .replay_buffer import Batch, ReplayBuffer

MOST_REPLAY_GIGABYTES = 16

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class OffPolicySettings(SharedSettings):
    starts_from_clone: ClassVar[bool] = False

    n_envs: int = 8
    activation: str = "relu"
    train_freq: int = 8  # steps of each environment between updates
    gradient_steps: int = 16  # in each update
    batch_size: int = 128
    buffer_size: int = 200_000
    learning_starts: int = 1024  # steps before the first update
    tau: float = 0.01  # a target's move toward its network, each gradient step

    def __post_init__(self) -> None:
        check_positive(self, ["train_freq", "gradient_steps", "batch_size", "buffer_size", "tau"])
        check_range(self, ["learning_starts"], 0)
        check_range(self, ["tau"], 0, 1)
        super().__post_init__()

    @property
    def steps_per_env(self) -> int:
        return self.train_freq


@dataclass(frozen=True, kw_only=True)
class CriticSettings(OffPolicySettings):
    """For our own critics, whose loss is mean Huber(Q − y) + `critic_penalty` · mean Q²."""

    critic_penalty: float = 0.001
    max_grad_norm: float = 10.0

    def __post_init__(self) -> None:
        check_positive(self, ["max_grad_norm"])
        check_range(self, ["critic_penalty"], 0)
        super().__post_init__()

    def critic_slopes(self, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return ((values - targets).clip(-1, 1) + 2 * self.critic_penalty * values) / len(values)


class OffPolicyAgent:
    """Acts, keeps the steps and learns from them. A subclass explores and takes gradient steps.

    Until `learning_starts` the policy `init` plays, or else a random one. If `init` is of the
    agent's own kind and shape, its weights are taken over as well.
    """

    def __init__(
        self,
        settings: OffPolicySettings,
        policy: Policy,
        runtime: Runtime,
        init: Policy | None,
    ) -> None:
        self.settings, self.runtime = settings, runtime
        self.policy = init.copy() if init and _same_kind(init, policy) else policy
        if init and self.policy is policy:
            log.warning(
                "%s cannot take over the weights of this --init. It only plays the first %d steps.",
                type(settings).__name__,
                settings.learning_starts,
            )
        _check_memory(policy.observation_space, settings.buffer_size)
        self.replay = ReplayBuffer(policy.observation_space, settings.n_envs, settings.buffer_size)
        self.trainers: dict[str, Trainer] = {}
        self.targets: dict[str, Network] = {}
        self._adapts_normalizer = settings.norm_obs and self.policy is policy
        self._first_actor = init and init.actor(True, runtime.seed)
        self._return_scale = ReturnScale(settings.n_envs, settings.gamma, settings.norm_reward)
        self._updates = 0

    def advance(
        self, runner: Runner, objective: Objective, remaining: float
    ) -> tuple[Rollout, np.ndarray, dict[str, float]]:
        settings = self.settings
        rng = np.random.default_rng([self.runtime.seed, self._updates])
        coded = []

        def act(seen: np.ndarray, _: int) -> np.ndarray:
            actions, code = self._act(seen, runner.starts, rng, 1 - remaining)
            coded.append(code)
            return actions

        rollout = runner.collect(act, settings.train_freq)
        rewards = objective(rollout)
        self.replay.add(rollout, np.array(coded), rewards)
        self._return_scale.observe(rewards, rollout.ended)
        if self._adapts_normalizer:
            self.policy.normalizer = self.policy.normalizer.updated(
                rollout.transitions.observations
            )
        self._updates += 1
        if not self._is_starting:
            self._learn(rng, settings.rate(remaining))
        if not np.isfinite(self.policy.network.parameters).all():
            raise diverged(settings)
        return rollout, rewards, {}

    def state(self) -> dict[str, np.ndarray]:
        state = {f"{name}.target": target.parameters for name, target in self.targets.items()}
        for name, trainer in self.trainers.items():
            state |= trainer.state(name)
        state |= self.policy.normalizer.arrays("observations")
        returns = self._return_scale.spread.arrays("returns")
        return {"updates": np.array([self._updates]), **state, **returns, **self.replay.state()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        for name, trainer in self.trainers.items():
            trainer.restore(state, name)
        for name, target in self.targets.items():
            target.parameters[:] = state[f"{name}.target"]
        self._updates = state["updates"].item()
        self._return_scale.spread = Normalizer.from_arrays(state, "returns")
        self.policy.normalizer = Normalizer.from_arrays(state, "observations")
        self.replay.restore(state)

    @property
    def _is_starting(self) -> bool:
        return self._updates * self.settings.update_steps < self.settings.learning_starts

    def _act(
        self, seen: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions, and what the replay keeps of them."""
        if not self._is_starting:
            return self._explore(seen, starts, rng, progress)
        actions = (self._first_actor or random_actor(self.policy.action_space, rng))(seen, starts)
        return actions if self.policy.choices else actions.astype(np.float32), self._code(actions)

    def _learn(self, rng: np.random.Generator, rate: float) -> None:
        for _ in range(self.settings.gradient_steps):
            self._gradient_step(rng, rate)
            self._move_targets()

    def _move_targets(self) -> None:
        for name, target in self.targets.items():
            gap = self.trainers[name].network.parameters - target.parameters
            target.parameters += np.float32(self.settings.tau) * gap

    def _add(self, name: str, network: Network, with_target: bool, rows: int = 0) -> Trainer:
        self.trainers[name] = network.trainer(rows or self.settings.batch_size)
        if with_target:
            self.targets[name] = network.copy()
        return self.trainers[name]

    def _new_critic(self, action_width: int) -> Network:
        settings, rng = self.settings, np.random.default_rng([self.runtime.seed, 0, 1])
        space, sizes = self.policy.observation_space, (*settings.net_arch, 1)
        critic = network_for(space, sizes, settings.activation, appended=action_width)
        return critic.initialize(rng, output_gain=0.01)

    def _batch(self, rng: np.random.Generator) -> Batch:
        return self._scaled(self.replay.sample(rng, self.settings.batch_size))

    def _scaled(self, batch: Batch) -> Batch:
        """Network inputs in place of observations; rewards and flags as one column."""
        seen, reached = (
            self.policy.normalizer(rows.reshape(-1, rows.shape[-1])).reshape(rows.shape)
            for rows in (batch.observations, batch.next_observations)
        )
        rewards = self._return_scale(batch.rewards).reshape(-1, 1)
        return Batch(seen, batch.actions, rewards, reached, batch.terminated.reshape(-1, 1))

    def _backed_up(self, batch: Batch, next_values: np.ndarray) -> np.ndarray:
        return batch.rewards + self.settings.gamma * np.where(batch.terminated, 0, next_values)

    def _explore(
        self, seen: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def _code(self, actions: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _gradient_step(self, rng: np.random.Generator, rate: float) -> None:
        raise NotImplementedError


def headed_policy(
    settings: SharedSettings, task: Task, runtime: Runtime, outputs: int, spread: bool = False
) -> HeadedPolicy:
    """A new policy whose outputs are action values, or are squashed into the actions' bounds."""
    seen, taken = task.observation_space, task.action_space
    network = network_for(seen, (*settings.net_arch, outputs), settings.activation)
    network.initialize(np.random.default_rng(runtime.seed), output_gain=0.01)
    head = Head.squashing(taken, spread)
    return HeadedPolicy(seen, taken, network, Normalizer.for_space(seen), head)


def check_bounded(settings: object, task: Task, allow_discrete: bool) -> None:
    space, name = task.action_space, type(settings).__name__
    if not isinstance(space, spaces.Box):
        if not allow_discrete:
            raise OnlookerError(
                f"{name} needs Box actions, but {task.name} has {describe(space)}. "
                "Use --learner double-dqn, ddpg or ppo."
            )
    elif not space.is_bounded():
        raise OnlookerError(
            f"{name} squashes actions into their bounds, and {task.name} has none. "
            "Bound its actions, or use --learner ppo."
        )


def _check_memory(space: spaces.Space, steps: int) -> None:
    step_bytes = 2 * width(space) * np.dtype(row_type(space)).itemsize
    if steps > (most := MOST_REPLAY_GIGABYTES * 2**30 // step_bytes):
        raise OnlookerError(
            f"A replay buffer of {steps:,} such observations needs over {MOST_REPLAY_GIGABYTES} "
            f"GB. Set buffer_size to at most {most}."
        )


def _same_kind(one: Policy, other: Policy) -> bool:
    def kind(policy: Policy) -> tuple:
        network, head = policy.network, getattr(policy, "head", Head())
        shape = network.sizes, network.activation, network.reserved
        return type(policy), shape, list(head.low), list(head.high), head.mean_limit

    return kind(one) == kind(other)
