"""Deep deterministic policy gradient (Lillicrap et al., 2016), for Box and discrete actions.

The critic is fitted to y = r + γ Q̄(s′, π̄(s′)). Then the actor ascends mean Q(s, π(s)).
"""

import numpy as np
import torch

from ...demos.spaces import action_width
from ..envs.task import Task
from ..models.policy import HeadedPolicy, Policy
from ..models.recurrent import RecurrentPolicy
from ..runtime import Runtime
from ..settings import NonNegative, Positive, settings_class, warn_unused
from .off_policy import OffPolicySettings, ReplayAgent, check_bounded, headed_policy
from .replay_networks import Trained, TrainedNetworks, critic_losses, new_critic, td_targets
from .smooth_actions import Relaxed, Squashed


@settings_class
class DDPG(OffPolicySettings):
    critic_penalty: NonNegative = 0.001  # times mean Q², beside the critic's Huber loss
    max_grad_norm: Positive = 10.0
    action_noise: NonNegative = 0.2  # Box: of exploration, as a share of half the range
    ent_coef: NonNegative = 0.003  # discrete
    exploration_fraction: Positive = 0.2  # discrete: of the budget, until the logits count fully

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "DDPGAgent":
        return DDPGAgent(self, task, runtime, init)

    def smooth_actions(self, policy: Policy) -> Relaxed | Squashed:
        if policy.choices:
            warn_unused(self, ["action_noise"], "with discrete actions")
            return Relaxed(policy, self.ent_coef, self.exploration_fraction)
        assert isinstance(policy, HeadedPolicy | RecurrentPolicy)
        warn_unused(self, ["ent_coef", "exploration_fraction"], "with Box actions")
        return Squashed(policy, self.action_noise)


class DDPGAgent(ReplayAgent):
    settings: DDPG

    def __init__(self, settings: DDPG, task: Task, runtime: Runtime, init: Policy | None) -> None:
        super().__init__(settings, new_actor(settings, task, runtime.seed), runtime, init)
        self.exploration = self.actions = settings.smooth_actions(self.policy)
        critic = new_critic(settings, self.policy, action_width(task.action_space), runtime.seed)
        self.actor = Trained(self.policy.network, runtime.device)
        self.critic = Trained(critic, runtime.device)
        self.networks = TrainedNetworks(
            self.step, settings.gradient_steps, settings.tau, actor=self.actor, critic=self.critic
        )

    def step(self, rng: np.random.Generator, rate: float) -> dict[str, torch.Tensor]:
        settings, actor, critic, batch = self.settings, self.actor, self.critic, self.sample(rng)
        obs, next_obs = batch.observations, batch.next_observations

        next_actions = self.actions.codes(actor.target(next_obs), rng)
        y = td_targets(batch, critic.target(torch.cat([next_obs, next_actions], 1)), settings.gamma)
        q = critic.live(torch.cat([obs, batch.actions], 1))
        critic_loss = critic_losses(q, y, settings.critic_penalty).mean()
        critic_loss.backward()
        critic.step(rate, settings.max_grad_norm)

        outputs = actor.live(obs)
        q = critic.frozen(torch.cat([obs, self.actions.codes(outputs, rng)], 1))
        actor_loss = (self.actions.penalty(outputs) - q).mean()
        actor_loss.backward()
        actor.step(rate, settings.max_grad_norm)
        return {"actor_loss": actor_loss, "critic_loss": critic_loss, "q": q}


def new_actor(settings: OffPolicySettings, task: Task, seed: int) -> Policy:
    check_bounded(settings, task, allow_discrete=True)
    new = headed_policy(settings, task, seed, action_width(task.action_space))
    if new.choices:  # the largest of logits + Gumbel noise is a categorical sample
        return Policy(new.observation_space, new.action_space, new.network, new.normalizer)
    return new
