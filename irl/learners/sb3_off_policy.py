"""Stable-Baselines3's DQN (Mnih et al., 2015), SAC (Haarnoja et al., 2018) and TD3 (Fujimoto et
al., 2018)."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.utils import polyak_update

from ...demos.spaces import width
from ..envs.task import Task
from ..models.policy import HeadedPolicy, Policy
from ..runtime import Runtime
from ..settings import Count, NonNegative, Positive, Tau, settings_class
from .base import fields_from
from .off_policy import OffPolicySettings, ReplayAgent, check_bounded, headed_policy
from .q_learning import EpsilonGreedy, EpsilonSchedule, check_target_interval, new_q_policy
from .sb3_bridge import (
    Mirror,
    build_model,
    grad_norms,
    logged_metrics,
    model_state,
    restore_model,
    train,
)
from .smooth_actions import Squashed


@settings_class
@fields_from(EpsilonSchedule)
class DQN(OffPolicySettings):
    gradient_steps: Count = 8
    tau: Tau = 1.0  # applied at each update of the target
    target_update_interval: Count = 256  # steps
    max_grad_norm: Positive = 10.0

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "DQNAgent":
        return DQNAgent(self, task, runtime, init)


@settings_class
class SAC(OffPolicySettings):
    gradient_steps: Count = 8
    learning_rate: NonNegative = 3e-3
    tau: Tau = 0.02
    ent_coef: NonNegative | None = None  # by default it is learned

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "SACAgent":
        return SACAgent(self, task, runtime, init)


@settings_class
class TD3(OffPolicySettings):
    gradient_steps: Count = 12
    learning_rate: NonNegative = 2e-3
    tau: Tau = 0.04
    action_noise: NonNegative = 0.2  # of exploration, as a share of half the range
    policy_delay: Count = 2
    target_policy_noise: NonNegative = 0.2

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "TD3Agent":
        return TD3Agent(self, task, runtime, init)


class _SB3Networks:
    """A model that learns from the agent's replay. `mirror` ties its actor to the policy."""

    mirror: Mirror

    def __init__(
        self, agent: ReplayAgent, algorithm: Any, action_space: spaces.Space, **arguments: Any
    ) -> None:
        self._agent, settings = agent, agent.settings
        self.model = build_model(
            algorithm,
            agent.policy,
            action_space,
            agent.runtime,
            {"net_arch": list(settings.net_arch)},
            buffer_size=1,
            gamma=settings.gamma,
            tau=settings.tau,
            **arguments,
        )

    def tie(self, extractor: Any, hidden: Any, heads: list[Any]) -> None:
        """Give these layers of the model the policy's weights."""
        self.mirror = Mirror(self._agent.policy.network, extractor, hidden, heads)
        self.mirror.to_model()

    def train(self, rng: np.random.Generator, rate: float) -> dict[str, float]:
        def sample(*_: Any, **__: Any) -> ReplayBufferSamples:
            self._batch = obs, actions, rewards, next_obs, terminated = self._agent.sample(rng)
            return ReplayBufferSamples(obs, actions, next_obs, terminated.float(), rewards)

        settings = self._agent.settings
        self.model.replay_buffer = SimpleNamespace(sample=sample)
        train(self.model, rate, settings.gradient_steps, settings.batch_size)
        self.mirror.from_model()
        return logged_metrics(self.model) | self._of_networks(*self._batch[:2])

    @torch.no_grad()
    def _of_networks(self, obs: torch.Tensor, actions: torch.Tensor) -> dict[str, float]:
        """Stable-Baselines3 logs neither Q nor the gradients."""
        model = self.model
        if isinstance(model, stable_baselines3.DQN):
            q = model.q_net(obs).gather(1, actions)
            return {"q": q.mean().item(), **grad_norms(critic=model.q_net)}
        return {"q": model.critic(obs, actions)[0].mean().item(), **grad_norms(actor=model.actor)}

    def state(self) -> dict[str, np.ndarray]:
        return model_state(self.model)

    def restore(self, state: dict[str, np.ndarray]) -> None:
        restore_model(self.model, state)
        self.mirror.from_model()


class DQNAgent(ReplayAgent):
    settings: DQN
    networks: _SB3Networks

    def __init__(self, settings: DQN, task: Task, runtime: Runtime, init: Policy | None) -> None:
        super().__init__(settings, new_q_policy(settings, task, runtime.seed), runtime, init)
        check_target_interval(settings, settings.target_update_interval)
        self.exploration = EpsilonGreedy(settings, self.policy)
        actions: spaces.Space = spaces.Discrete(self.policy.network.sizes[-1])
        self.networks = _SB3Networks(
            self, stable_baselines3.DQN, actions, max_grad_norm=settings.max_grad_norm
        )
        twin = self.networks.model.q_net
        self.networks.tie(twin.features_extractor, twin.q_net[:-1], [twin.q_net[-1]])
        self.networks.model.q_net_target.load_state_dict(twin.state_dict())

    def learn(self, rng: np.random.Generator, rate: float) -> dict[str, float]:
        metrics = super().learn(rng, rate)
        if self.has_passed(self.settings.target_update_interval):
            model = self.networks.model
            polyak_update(model.q_net.parameters(), model.q_net_target.parameters(), model.tau)
        return metrics


class _Sampled:
    """SAC explores by its own standard deviations."""

    def __init__(self, policy: HeadedPolicy) -> None:
        self._policy, self.encode, self.decode = policy, policy.head.unit, policy.head.scaled

    def explore(
        self, obs: np.ndarray, starts: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        actions = self._policy.act(obs, self._policy.noise(rng, len(obs)))
        return actions, self.encode(actions)


class SACAgent(ReplayAgent):
    def __init__(self, settings: SAC, task: Task, runtime: Runtime, init: Policy | None) -> None:
        check_bounded(settings, task, allow_discrete=False)
        count = width(task.action_space)
        policy = headed_policy(settings, task, runtime.seed, 2 * count, with_std=True)
        super().__init__(settings, policy, runtime, init)
        assert isinstance(self.policy, HeadedPolicy)
        self.exploration = _Sampled(self.policy)
        self.networks = networks = _SB3Networks(
            self,
            stable_baselines3.SAC,
            spaces.Box(-1, 1, (count,)),
            # Scaled rewards are small, so the learned weight starts small too.
            ent_coef="auto_0.01" if settings.ent_coef is None else settings.ent_coef,
            target_entropy=-count,  # SB3's default, which it would ask an environment for
        )
        twin = networks.model.actor
        networks.tie(twin.features_extractor, twin.latent_pi, [twin.mu, twin.log_std])


class TD3Agent(ReplayAgent):
    def __init__(self, settings: TD3, task: Task, runtime: Runtime, init: Policy | None) -> None:
        check_bounded(settings, task, allow_discrete=False)
        count = width(task.action_space)
        super().__init__(
            settings, headed_policy(settings, task, runtime.seed, count), runtime, init
        )
        assert isinstance(self.policy, HeadedPolicy)
        self.exploration = Squashed(self.policy, settings.action_noise)
        self.networks = networks = _SB3Networks(
            self,
            stable_baselines3.TD3,
            spaces.Box(-1, 1, (count,)),
            policy_delay=settings.policy_delay,
            target_policy_noise=settings.target_policy_noise,
        )
        twin = networks.model.actor
        *hidden, last, _ = twin.mu
        networks.tie(twin.features_extractor, hidden, [last])
        networks.model.actor_target.load_state_dict(twin.state_dict())
