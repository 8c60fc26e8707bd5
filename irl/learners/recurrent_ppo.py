"""PPO with an LSTM in the actor and another in the critic.

The losses are PPO's. A rollout is cut into sequences, at each episode's start and after
`sequence_steps`. Each starts from the LSTM's state as it was when the agent acted, and a gradient
goes back through one sequence.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces

from ...demos.spaces import action_width
from ...errors import OnlookerError
from ..accel.ppo_fused import Samples
from ..envs.rollout import Rollout, Runner
from ..envs.task import Task
from ..models.encoders import EncodedNetwork
from ..models.lstm import LSTMPolicy, blank_states, lstm_network
from ..models.normalizer import Normalizer
from ..models.policy import Policy
from ..models.trainable import Trainable
from ..runtime import Runtime
from ..settings import Count, names, settings_class, warn_unused
from .advantages import generalized_advantages
from .base import Objective, SharedSettings, diverged, fields_from
from .on_policy import OnPolicyAgent
from .ppo import PPO

_NOT_HERE = ("critic_warmup", "max_first_kl", "fused", "policy_net", "policy_net_kwargs")


@settings_class
@fields_from(PPO, without=(*names(SharedSettings), *_NOT_HERE))
class RecurrentPPO(SharedSettings):
    starts_from_clone: ClassVar[bool] = False

    n_steps: Count | None = 256  # per environment and update
    memory_units: Count = 64  # of each LSTM
    sequence_steps: Count = 32  # through which a gradient goes back

    actor_loss, critic_loss = PPO.actor_loss, PPO.critic_loss

    @property
    def steps_per_env(self) -> int | None:
        return self.n_steps

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "RecurrentPPOAgent":
        return RecurrentPPOAgent(self, task, runtime, init)


class RecurrentPPOAgent(OnPolicyAgent):
    _policy: LSTMPolicy
    own_policies = (LSTMPolicy,)

    def __init__(self, settings: Any, task: Task, runtime: Runtime, init: Policy | None) -> None:
        super().__init__(settings, task, runtime, init)
        self._critic = self._network(task, 1)
        self.actor = Trainable.of_policy(self._policy, runtime.device)
        self.critic = Trainable.of_network(self._critic, runtime.device)
        # Of the episodes that go on, the states of the actor and of the critic.
        self._carried = [
            blank_states(n, settings.n_envs) for n in (self._policy.network, self._critic)
        ]

    def advance(
        self, runner: Runner, objective: Objective, remaining: float
    ) -> tuple[Rollout, np.ndarray, dict[str, float]]:
        settings, policy = self.settings, self._policy
        rng = np.random.default_rng([self.runtime.seed, self._updates])
        rollout, states, values = self._collect(runner, rng)
        rewards = objective(rollout)
        obs, _, next_obs, terminated, _ = rollout.transitions
        actions = self._units.inverse.actions(rollout.sampled_actions)
        old = policy.log_probability_in(states[0], obs, actions)

        continues = ~rollout.ended
        continues.reshape(rollout.n_envs, -1)[:, -1] = False
        last, next_values = np.flatnonzero(~continues), np.roll(values, -1, axis=0)
        after = self._critic.step(policy.normalizer(obs[last]), states[1][last])[1]
        next_values[last] = self._critic.step(policy.normalizer(next_obs[last]), after)[0]
        self._return_scale.observe(rewards, rollout.ended, terminated)
        scaled = self._return_scale(rewards, terminated)[:, None]
        advantages = generalized_advantages(
            scaled, values, next_values, terminated, continues, settings.gamma, settings.gae_lambda
        )
        reach = settings.clip_range * (remaining if settings.decay_clip_range else 1.0)
        ranges = np.tile([1 - reach, 1 + reach], (len(obs), 1))
        columns = [policy.targets(actions), old, advantages[:, 0], ranges]
        if self._adapts_normalizer:
            policy.normalizer = policy.normalizer.updated(obs)

        inputs, rate = policy.normalizer.lazily(obs), settings.rate(remaining)
        returns = (advantages + values)[:, 0]
        for batch in self._minibatches(sequences(continues, settings.sequence_steps), rng):
            rows, firsts = np.concatenate(batch), [each[0] for each in batch]
            mask = np.arange(max(map(len, batch))) < np.array([[len(each)] for each in batch])
            for model, loss, state, targets in (
                (self.actor, settings.actor_loss, states[0], columns),
                (self.critic, settings.critic_loss, states[1], [returns]),
            ):
                read = tuple(model.tensors([inputs[rows], mask, state[firsts]]))
                given: list[torch.Tensor] = model.tensors([column[rows] for column in targets])
                model.optimizer.minimize(loss(model, read, *given), rate, settings.max_grad_norm)
        self.actor.sync()
        self.critic.sync()
        self._updates += 1

        log_ratio = np.minimum(policy.log_probability_in(states[0], obs, actions) - old, 20)
        if not (np.isfinite(log_ratio).all() and np.isfinite(self._critic.parameters).all()):
            raise diverged(settings)
        samples = Samples(inputs, actions, old, advantages[:, 0], returns, ranges, inputs)
        return rollout, rewards, self._metrics(samples, log_ratio) | {"learning_rate": rate}

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | self.actor.state("actor") | self.critic.state("critic")

    def restore(self, state: dict[str, np.ndarray]) -> None:
        super().restore(state)
        self.actor.restore(state, "actor")
        self.critic.restore(state, "critic")

    def _collect(
        self, runner: Runner, rng: np.random.Generator
    ) -> tuple[Rollout, list[np.ndarray], np.ndarray]:
        """With the states of the two LSTMs before each step, and the values."""
        acting: Any = self.policy
        length = self.settings.update_steps // runner.n_envs
        noise, kept = acting.noise(rng, length, runner.n_envs), []

        def act(obs: np.ndarray, step: int) -> np.ndarray:
            before = [state * ~runner.starts[:, None] for state in self._carried]
            actions, (memory,) = acting.step(obs, noise[step], before[:1], None)
            values, critics = self._critic.step(acting.normalizer(obs), before[1])
            self._carried = [memory, critics]
            kept.append((*before, values))
            return actions

        rollout = runner.collect(act, length)
        by_env = (np.stack(column, axis=1) for column in zip(*kept, strict=True))
        *states, values = (column.reshape(len(rollout), -1) for column in by_env)
        return rollout, states, values

    def _minibatches(self, pool: list[np.ndarray], rng: np.random.Generator) -> list[list[Any]]:
        """Whole sequences, of about `batch_size` steps together."""
        settings = self.settings
        count = min(max(settings.update_steps // settings.batch_size, 1), len(pool))
        epochs = (rng.permutation(len(pool)) for _ in range(settings.n_epochs))
        return [[pool[i] for i in part] for x in epochs for part in np.array_split(x, count)]

    def _first_policy(self, task: Task, init: Policy | None) -> Policy:
        both = task.observation_space, task.action_space
        if isinstance(init, LSTMPolicy):
            if init.network.memory != self.settings.memory_units:
                warn_unused(self.settings, ["memory_units"], "on the policy of --init")
            return init.for_spaces(*both)
        if init is not None:
            raise OnlookerError("recurrent-ppo starts only from its own policies. Drop --init.")
        outputs = action_width(both[1])
        network = self._network(task, outputs, outputs * isinstance(both[1], spaces.Box))
        network.extra[:] = self.settings.log_std_init
        return LSTMPolicy(*both, network, Normalizer.for_space(both[0]))

    def _network(self, task: Task, outputs: int, extra: int = 0) -> EncodedNetwork:
        settings = self.settings
        shape = (*settings.net_arch, outputs), settings.activation, extra, settings.memory_units
        network = lstm_network(task.observation_space, *shape)
        network.initialize(self._rng, output_gain=0.01)
        return network


def sequences(continues: np.ndarray, most: int) -> list[np.ndarray]:
    """The rows in runs of at most `most`, none of which goes on where `continues` is false."""
    runs = np.split(np.arange(len(continues)), np.flatnonzero(~continues[:-1]) + 1)
    return [run[start : start + most] for run in runs for start in range(0, len(run), most)]
