"""What the learners share that keep their steps in a replay buffer."""

import logging
import math
from collections.abc import Callable
from typing import Annotated, ClassVar, Protocol

import numpy as np
import torch
from annotated_types import Ge
from gymnasium import spaces
from torch import Tensor

from ...demos.layout import Layout
from ...demos.spaces import clip_actions, describe
from ...errors import OnlookerError, unknown
from ...features import Transitions
from ..accel.network import ACTIVATIONS
from ..envs.actors import random_actor
from ..envs.rollout import Rollout, Runner
from ..envs.task import Task
from ..models.networks import network_for
from ..models.normalizer import Normalizer
from ..models.policy import Head, HeadedPolicy, Policy
from ..runtime import Runtime
from ..settings import (
    Count,
    Layers,
    NonNegative,
    Share,
    Tau,
    settings_class,
    warn_unused,
)
from .advantages import ReturnScale
from .base import STAGE_STEPS, Objective, diverged
from .replay_buffer import Batch, ReplayBuffer

log = logging.getLogger(__name__)


@settings_class
class OffPolicySettings:
    starts_from_clone: ClassVar[bool] = False

    n_envs: Count = 8
    stage_steps: Count | None = None  # by default 16,384, rounded up to whole updates
    learning_rate: NonNegative = 1e-3
    decay_learning_rate: bool = True  # linearly, to zero at the end of the budget
    gamma: Share = 0.99
    net_arch: Layers = (64, 64)  # hidden layers of actor and critic
    activation: str = "relu"
    norm_obs: bool = True
    norm_reward: bool = True  # divide rewards by the running standard deviation of the return
    train_freq: Count = 8  # steps of each environment between updates
    gradient_steps: Count = 16  # in each update
    batch_size: Count = 128
    buffer_size: Count = 200_000
    learning_starts: Annotated[int, Ge(0)] = 1024  # steps before the first update
    tau: Tau = 0.01  # a target's move toward its network, each gradient step

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise unknown("activation", self.activation, ACTIVATIONS)
        if self.steps_per_stage % self.update_steps:
            raise OnlookerError(
                f"stage_steps={self.stage_steps} is not a whole number of updates. "
                f"Choose a multiple of {self.update_steps}."
            )

    @property
    def update_steps(self) -> int:
        return self.n_envs * self.train_freq

    @property
    def steps_per_stage(self) -> int:
        return self.stage_steps or math.ceil(STAGE_STEPS / self.update_steps) * self.update_steps

    def rate(self, remaining: float) -> float:
        return self.learning_rate * (remaining if self.decay_learning_rate else 1.0)


class Exploration(Protocol):
    """How an agent acts while it learns. A code is what the replay keeps of an action."""

    def explore(
        self, obs: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions and their codes, when the share `progress` of the budget is spent."""

    def encode(self, actions: np.ndarray) -> np.ndarray: ...

    def decode(self, codes: np.ndarray) -> np.ndarray: ...


class Networks(Protocol):
    """An agent's networks, targets and optimisers."""

    def train(self, rng: np.random.Generator, rate: float) -> dict[str, float]:
        """The gradient steps of one update, after which the agent's policy is up to date.

        Returns metrics for the log.
        """

    def state(self) -> dict[str, np.ndarray]: ...

    def restore(self, state: dict[str, np.ndarray]) -> None: ...


class ReplayAgent:
    """Acts, keeps the steps and samples them. A subclass supplies `exploration` and `networks`.

    Until `learning_starts` the policy `init` acts, or else a random one. If `init` is of the
    agent's own kind and shape, its weights are taken over as well.

    If the objective has a method `relabel(transitions, sampled_actions)`, as one that changes
    during training does, it gives the rewards of each sampled batch in place of the stored ones.
    If `demonstrations` are set, they fill half of each batch.
    """

    exploration: Exploration
    networks: Networks
    demonstrations: Batch[np.ndarray] | None = None
    warms_up: ClassVar[bool] = True  # if not, the agent explores from the first step

    def __init__(
        self, settings: OffPolicySettings, policy: Policy, runtime: Runtime, init: Policy | None
    ) -> None:
        self.settings, self.runtime, space = settings, runtime, policy.observation_space
        self._policy = init.copy() if init and _same_kind(init, policy) else policy
        fresh = self._policy is policy
        if init and fresh:
            log.warning(
                "%s cannot take over the weights of this --init. It only takes the first %d steps.",
                type(settings).__name__,
                settings.learning_starts,
            )
        if not fresh:
            warn_unused(settings, ["norm_obs"], "with --init, whose scaling is kept")
        elif not Layout.of(space).plain.any():
            warn_unused(settings, ["norm_obs"], "on images and graphs")
        self.replay = ReplayBuffer(space, settings.n_envs, settings.buffer_size)
        self._adapts_normalizer = settings.norm_obs and fresh
        self._first_actor = init and init.actor(True, runtime.seed)
        self._return_scale = ReturnScale(settings.n_envs, settings.gamma, settings.norm_reward)
        self._relabel: Callable[[Transitions, np.ndarray], np.ndarray] | None = None
        self._device, self._updates = torch.device(runtime.device), 0

    @property
    def policy(self) -> Policy:
        return self._policy

    def advance(
        self, runner: Runner, objective: Objective, remaining: float
    ) -> tuple[Rollout, np.ndarray, dict[str, float]]:
        settings, policy = self.settings, self._policy
        rng = np.random.default_rng([self.runtime.seed, self._updates])
        codes = []

        def act(obs: np.ndarray, _: int) -> np.ndarray:
            actions, code = self._act(obs, runner.starts, rng, 1 - remaining)
            codes.append(code)
            return actions

        rollout = runner.collect(act, settings.train_freq)
        rewards = objective(rollout)
        self._relabel = getattr(objective, "relabel", None)
        self.replay.add(rollout, np.array(codes), rewards)
        self._return_scale.observe(rewards, rollout.ended, rollout.transitions.terminated)
        if self._adapts_normalizer:
            policy.normalizer = policy.normalizer.updated(rollout.transitions.observations)
        self._updates += 1
        rate = settings.rate(remaining)
        metrics = {} if self._is_starting else self.learn(rng, rate) | {"learning_rate": rate}
        if not np.isfinite(policy.network.parameters).all():
            raise diverged(settings)
        return rollout, rewards, metrics

    def learn(self, rng: np.random.Generator, rate: float) -> dict[str, float]:
        return self.networks.train(rng, rate)

    def sample(self, rng: np.random.Generator) -> Batch[Tensor]:
        shown = 0 if self.demonstrations is None else self.settings.batch_size // 2
        batch = self.replay.sample(rng, self.settings.batch_size - shown)
        if self.demonstrations is not None:
            rows = rng.integers(len(self.demonstrations.rewards), size=shown)
            pairs = zip(batch, self.demonstrations, strict=True)
            batch = Batch(
                *(np.concatenate([own, theirs[rows]], dtype=own.dtype) for own, theirs in pairs)
            )
        return self.on_device(self.scaled(batch))

    def scaled(self, batch: Batch[np.ndarray]) -> Batch[np.ndarray]:
        """Network inputs in place of observations; scaled rewards and flags as one column."""
        obs, codes, rewards, next_obs, terminated = batch
        if self._relabel:
            sampled = self.exploration.decode(codes)
            actions = clip_actions(self._policy.action_space, sampled)
            rewards = self._relabel(Transitions(obs, actions, next_obs, terminated, {}), sampled)
        rewards = self._return_scale(rewards, terminated)
        obs, next_obs = map(self._policy.normalizer, (obs, next_obs))
        return Batch(obs, codes, rewards[:, None], next_obs, terminated[:, None])

    def on_device(self, batch: Batch[np.ndarray]) -> Batch[Tensor]:
        return Batch(*(torch.from_numpy(column).to(self._device) for column in batch))

    def has_passed(self, interval: int) -> bool:
        """Whether the last update's steps reached a multiple of `interval`."""
        stride = self.settings.update_steps
        return self._updates * stride % interval < stride

    def state(self) -> dict[str, np.ndarray]:
        return {
            "updates": np.array([self._updates]),
            **self.networks.state(),
            **self._policy.normalizer.arrays("observations"),
            **self._return_scale.state(),
            **self.replay.state(),
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._updates = state["updates"].item()
        self.networks.restore(state)
        self._policy.normalizer = Normalizer.from_arrays(state, "observations")
        self._return_scale.restore(state)
        self.replay.restore(state)

    @property
    def _is_starting(self) -> bool:
        return self._updates * self.settings.update_steps < self.settings.learning_starts

    def _act(
        self, obs: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        if not (self.warms_up and self._is_starting):
            return self.exploration.explore(obs, starts, rng, progress)
        actions = (self._first_actor or random_actor(self._policy.action_space, rng))(obs, starts)
        codes = self.exploration.encode(actions)
        return actions if self._policy.choices else actions.astype(np.float32), codes


def headed_policy(
    settings: OffPolicySettings, task: Task, seed: int, outputs: int, with_std: bool = False
) -> HeadedPolicy:
    """A new policy whose outputs are action values, or are squashed into the actions' bounds."""
    both = task.observation_space, task.action_space
    network = network_for(both[0], (*settings.net_arch, outputs), settings.activation)
    network.initialize(np.random.default_rng(seed), output_gain=0.01)
    head = Head.squashing(both[1], with_std)
    return HeadedPolicy(*both, network, Normalizer.for_space(both[0]), head)


def check_bounded(settings: object, task: Task, allow_discrete: bool) -> None:
    space, name = task.action_space, type(settings).__name__
    if not isinstance(space, spaces.Box):
        if not allow_discrete:
            raise OnlookerError(
                f"{name} needs Box actions, but {task.name} has {describe(space)}. "
                "Use --learner double-dqn, ddpg or ppo."
            )
    # Some tasks write the largest float32 in place of infinity.
    elif not (space.high.astype(float) - space.low < np.finfo(np.float32).max).all():
        raise OnlookerError(
            f"{name} squashes actions into their bounds, and {task.name} has none. "
            "Bound its actions, or use --learner ppo."
        )


def _same_kind(one: Policy, other: Policy) -> bool:
    def shape(policy: Policy) -> tuple:
        network, head = policy.network, getattr(policy, "head", Head())
        layers = network.sizes, network.activation, network.reserved
        return layers, list(head.low), list(head.high), head.mean_limit

    return type(one) is type(other) and shape(one) == shape(other)
