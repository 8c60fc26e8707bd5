"""Two actor-critics that learn from replay.

The replay keeps ln b(a|s) of the policy that acted. The actor ascends mean(ρ A ln π) with an
entropy bonus, where A is standardised and ρ = min(π/b, `max_ratio`) is held constant.

    OffPolicyAC   Q(s, a) is fitted to r + γ Q̄(s′, mode of π), and A = Q(s, a) − Q(s, mode of π)
    ReplayA2C     V(s) is fitted to y = r + γ V̄(s′) with the weights ρ, and A = y − V(s)
"""

import math
from typing import Annotated, ClassVar

import numpy as np
import torch
from annotated_types import Ge
from gymnasium import spaces
from torch import Tensor
from torch.nn.functional import mse_loss, one_hot

from ...demos.spaces import action_width
from ..envs.task import Task
from ..models.action_units import ActionUnits
from ..models.policy import Policy, cannot_train
from ..runtime import Runtime
from ..settings import Count, NonNegative, Positive, Tau, settings_class, warn_unused
from .base import LogStd, fields_from, part_of
from .off_policy import OffPolicySettings, ReplayAgent
from .replay_buffer import Batch
from .replay_networks import Trained, TrainedNetworks, critic_losses, new_critic, td_targets
from .smooth_actions import log_softmax

_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


@settings_class
class OffPolicyAC(OffPolicySettings):
    starts_from_clone: ClassVar[bool] = True

    activation: str = "tanh"
    gradient_steps: Count = 8
    buffer_size: Count = 20_000
    tau: Tau = 0.05
    critic_penalty: NonNegative = 0.001  # times the mean squared value, beside the Huber loss
    max_grad_norm: Positive = 10.0
    actor_rate: NonNegative = 0.3  # as a share of learning_rate
    max_ratio: Annotated[float, Ge(1)] = 2.0
    ent_coef: NonNegative = 0.02
    log_std_init: LogStd = -0.5

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "ActorCriticAgent":
        return ActorCriticAgent(self, task, runtime, init, learns_q=True)


@settings_class
@fields_from(OffPolicyAC)
class ReplayA2C(OffPolicySettings):
    starts_from_clone: ClassVar[bool] = True

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "ActorCriticAgent":
        return ActorCriticAgent(self, task, runtime, init, learns_q=False)


_CriticLoss = tuple[Tensor, Tensor, dict[str, Tensor]]  # with the advantages, and what to log


class _Sampling:
    """A code is the sampled action, in the `units` that the policy learns in, and then ln b."""

    def __init__(self, policy: Policy, units: ActionUnits) -> None:
        self._policy, self.units = policy, units

    def explore(
        self, obs: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        sampled = self._policy.act(obs, self._policy.noise(rng, len(obs)))
        codes = np.column_stack([sampled, self._policy.log_probability(obs, sampled)])
        return self.units.actions(sampled), codes.astype(np.float32)

    def encode(self, actions: np.ndarray) -> np.ndarray:
        raise NotImplementedError("Only the policy acts, so that ln b is known.")

    def decode(self, codes: np.ndarray) -> np.ndarray:
        choices, sampled = self._policy.choices, codes[:, :-1]
        return choices.actions(choices.indices(sampled)) if choices else self.units.actions(sampled)


class ActorCriticAgent(ReplayAgent):
    exploration: _Sampling
    warms_up = False

    def __init__(
        self,
        settings: OffPolicyAC | ReplayA2C,
        task: Task,
        runtime: Runtime,
        init: Policy | None,
        learns_q: bool,
    ) -> None:
        if init and type(init) is not Policy:
            raise cannot_train()
        self._own = own = part_of(settings, OffPolicyAC)
        both = task.observation_space, task.action_space
        units = ActionUnits.of(task.action_space, init)
        init = init and units.inverse.policy(init.for_spaces(*both))
        rng = np.random.default_rng(runtime.seed)
        policy = init or Policy.create(*both, rng, own.net_arch, own.activation, own.log_std_init)
        if init or policy.discrete:
            warn_unused(own, ["log_std_init"], "with --init" if init else "with discrete actions")
        super().__init__(settings, policy, runtime, init)
        self.exploration = _Sampling(self._policy, units)
        self._counts = policy.choices.counts.tolist() if policy.choices else []
        self._critic_loss = self._q_loss if learns_q else self._v_loss
        critic = new_critic(own, policy, learns_q * action_width(both[1]), runtime.seed)
        self.actor = Trained(self._policy.network, runtime.device, with_target=False)
        self.critic = Trained(critic, runtime.device)
        self.networks = TrainedNetworks(
            self.step, own.gradient_steps, own.tau, actor=self.actor, critic=self.critic
        )
        self._set_units(units)

    def step(self, rng: np.random.Generator, rate: float) -> dict[str, Tensor]:
        settings, batch = self._own, self._sample(rng)
        actions, log_behaviour = batch.actions[:, :-1], batch.actions[:, -1]
        outputs = self.actor.live(batch.observations)
        log_pi, entropy = self._log_probability_and_entropy(outputs, actions)
        rho = (log_pi.detach() - log_behaviour).exp().clamp(max=settings.max_ratio)

        critic_loss, advantages, estimates = self._critic_loss(batch, outputs.detach(), rho)
        if len(advantages) > 1:
            std, mean = torch.std_mean(advantages)
            advantages = (advantages - mean) / (std + 1e-8)
        actor_loss = (rho * advantages / -len(rho)) @ log_pi - settings.ent_coef * entropy

        (actor_loss + critic_loss).backward()  # they share no weights
        self.critic.step(rate, settings.max_grad_norm)
        self.actor.step(rate * settings.actor_rate, settings.max_grad_norm)
        losses = {"actor_loss": actor_loss, "critic_loss": critic_loss}
        return losses | {"entropy": entropy, **estimates}

    def _q_loss(self, batch: Batch[Tensor], outputs: Tensor, rho: Tensor) -> _CriticLoss:
        """Of OffPolicyAC."""
        obs, next_obs, critic = batch.observations, batch.next_observations, self.critic
        next_q = critic.target(torch.cat([next_obs, self._mode(self.actor.frozen(next_obs))], 1))
        y = td_targets(batch, next_q, self._own.gamma)
        q = critic.live(torch.cat([obs, self._clipped(batch.actions[:, :-1])], 1))
        advantages = q.detach() - critic.frozen(torch.cat([obs, self._mode(outputs)], 1))
        return critic_losses(q, y, self._own.critic_penalty).mean(), advantages[:, 0], {"q": q}

    def _v_loss(self, batch: Batch[Tensor], outputs: Tensor, rho: Tensor) -> _CriticLoss:
        """Of ReplayA2C."""
        y = td_targets(batch, self.critic.target(batch.next_observations), self._own.gamma)
        v = self.critic.live(batch.observations)
        losses = critic_losses(v, y, self._own.critic_penalty)
        return rho / len(rho) @ losses.view(-1), (y - v.detach())[:, 0], {"value": v}

    @property
    def policy(self) -> Policy:
        return self.exploration.units.policy(self._policy)

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | self.exploration.units.state()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        super().restore(state)
        self._set_units(self.exploration.units.restored(state))

    def _set_units(self, units: ActionUnits) -> None:
        self.exploration.units, space = units, self._policy.action_space
        if isinstance(space, spaces.Box):
            bounds = units.inverse.actions(np.stack([space.low.ravel(), space.high.ravel()]))
            self._low, self._high = torch.from_numpy(bounds).float().to(self.runtime.device)

    def _sample(self, rng: np.random.Generator) -> Batch[Tensor]:
        """Discrete actions become one-hot. The last column is still ln b."""
        batch = self.scaled(self.replay.sample(rng, self._own.batch_size))
        if choices := self._policy.choices:
            codes = np.hstack([choices.one_hot(batch.actions[:, :-1]), batch.actions[:, -1:]])
            batch = batch._replace(actions=codes)
        return self.on_device(batch)

    def _log_probability_and_entropy(
        self, outputs: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """ln π(a|s) of each row, and the mean entropy up to a constant."""
        if self._counts:
            log_pi = log_softmax(outputs, self._counts)
            return (actions * log_pi).sum(1), -(log_pi.exp() * log_pi).sum() / len(log_pi)
        log_std = self.actor.live.log_std
        entropy = log_std.sum() + len(log_std) * _HALF_LOG_TAU
        z_squared = mse_loss(outputs, actions, reduction="none") @ (-2 * log_std).exp()
        return torch.add(-entropy, z_squared, alpha=-0.5), entropy

    def _mode(self, outputs: Tensor) -> Tensor:
        """The likeliest actions, as the critic reads them."""
        if not self._counts:
            return self._clipped(outputs)
        choices = outputs.split_with_sizes(self._counts, 1)
        return torch.cat([one_hot(each.argmax(1), each.shape[1]) for each in choices], 1).float()

    def _clipped(self, actions: Tensor) -> Tensor:
        return actions if self._counts else actions.clamp(self._low, self._high)
