"""DDPG with one trunk: the actor's hidden layers, whose last the critic's head reads too.

The actor's loss never reaches the trunk through the critic's state input, where features could
inflate Q, and never moves the critic's head.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...demos.spaces import action_width
from ...errors import OnlookerError
from ..accel.network import Network
from ..envs.task import Task
from ..models.modules import FlatAdam
from ..models.policy import Policy
from ..runtime import Runtime
from ..settings import Positive, settings_class, warn_unused
from .base import fields_from, part_of
from .ddpg import DDPG, new_actor
from .off_policy import OffPolicySettings, ReplayAgent
from .replay_buffer import Batch
from .replay_networks import Trained, TrainedNetworks, critic_losses, td_targets


@settings_class
@fields_from(DDPG)
class JointDDPG(OffPolicySettings):
    alternate: bool = False  # an actor's step and then a critic's, in place of one on their sum
    critic_weight: Positive = 10.0  # of the critic's loss in that sum

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.net_arch:
            raise OnlookerError("A shared trunk needs a hidden layer. Give net_arch one.")

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "JointDDPGAgent":
        return JointDDPGAgent(self, task, runtime, init)


class Examples(NamedTuple):
    batch: Batch[Tensor]
    next_features: Tensor  # the target trunk's
    weights: Tensor | None = None  # of each row's losses, if they differ


class SharedTrunk:
    """The actor, the critic's head, and their step on the examples that `draw` gives."""

    def __init__(
        self,
        settings: JointDDPG,
        policy: Policy,
        runtime: Runtime,
        draw: Callable[[np.random.Generator], Examples],
    ) -> None:
        self.settings, self.ddpg, self._draw = settings, part_of(settings, DDPG), draw
        self.actions, units = self.ddpg.smooth_actions(policy), settings.net_arch[-1]
        head = Network((units + action_width(policy.action_space), units, 1), settings.activation)
        head.initialize(np.random.default_rng([runtime.seed, 0, 1]), output_gain=0.01)
        self.actor = Trained(policy.network, runtime.device)
        self.critic = Trained(head, runtime.device)
        self.networks = TrainedNetworks(
            self.step, settings.gradient_steps, settings.tau, actor=self.actor, critic=self.critic
        )
        self._trunk_optimizer = self.actor.optimizer
        if settings.alternate:
            warn_unused(settings, ["critic_weight"], "with alternate, but on max_grad_norm's clip")
            # With the actor's, the critic's step would move the actor's head by momentum.
            self._trunk_optimizer = FlatAdam(self.actor.module.flat)
            self.networks.optimizers["trunk"] = self._trunk_optimizer

    def step(self, rng: np.random.Generator, rate: float) -> dict[str, Tensor]:
        settings, actor, critic = self.settings, self.actor, self.critic
        (batch, next_features, weights), limit = self._draw(rng), self.ddpg.max_grad_norm
        next_actions = self.actions.codes(actor.target.head(next_features), rng)
        next_q = critic.target(torch.cat([next_features, next_actions], 1))
        y = td_targets(batch, next_q, settings.gamma)

        def mean(losses: Tensor) -> Tensor:
            return (losses if weights is None else weights * losses).mean()

        def critic_loss(features: Tensor) -> Tensor:
            # The same features, but the trunk's gradient is `critic_weight` times the head's.
            features = features.detach().lerp(features, settings.critic_weight)
            q = critic.live(torch.cat([features, batch.actions], 1))
            return mean(critic_losses(q, y, self.ddpg.critic_penalty))

        features = actor.live.hidden(batch.observations)
        outputs = actor.live.head(features)
        q = critic.frozen(torch.cat([features.detach(), self.actions.codes(outputs, rng)], 1))
        actor_loss = mean(self.actions.penalty(outputs) - q)

        if settings.alternate:
            actor_loss.backward()
            actor.step(rate, limit)
            (loss := critic_loss(actor.live.hidden(batch.observations))).backward()
        else:
            (actor_loss + (loss := critic_loss(features))).backward()
        critic.step(rate, limit)
        actor.step(rate, limit, self._trunk_optimizer)
        return {"actor_loss": actor_loss, "critic_loss": loss, "q": q}


class JointDDPGAgent(ReplayAgent):
    def __init__(
        self, settings: JointDDPG, task: Task, runtime: Runtime, init: Policy | None
    ) -> None:
        super().__init__(settings, new_actor(settings, task, runtime.seed), runtime, init)
        self.trunk = SharedTrunk(settings, self.policy, runtime, self._examples)
        self.exploration, self.networks = self.trunk.actions, self.trunk.networks

    def _examples(self, rng: np.random.Generator) -> Examples:
        batch = self.sample(rng)
        return Examples(batch, self.trunk.actor.target.hidden(batch.next_observations))
