"""Proximal policy optimisation (Schulman et al., 2017).

Maximises mean min(rA, clip(r, 1 ± ε) A), where r = π(a|s) / π_old(a|s) and A is the GAE advantage.

Departures from Stable-Baselines3: actor and critic have an optimiser and a gradient clip each, so
they can train in parallel and there is no `vf_coef`; the critic starts near zero; observation
statistics change between rollouts and not within one, so each rollout has one policy that acted.

For plain networks on the CPU, `accel.ppo_fused` takes the same steps without importing torch.
After a change to a loss below, set `fused=false`.
"""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import field, replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from annotated_types import Ge

from ..accel import ppo_fused
from ..accel.ppo_fused import Samples, StepSettings
from ..envs.rollout import Rollout
from ..envs.task import Task
from ..models.policy import Policy
from ..models.user_networks import check_network_settings
from ..runtime import Runtime
from ..settings import Count, NonNegative, Positive, Share, UserClass, settings_class
from .base import LogStd, SharedSettings
from .on_policy import OnPolicyAgent, approx_kl, minibatches

if TYPE_CHECKING:
    from torch import Tensor

    from ..models.trainable import Trainable

_RATE_SHARES = 1.0, 0.1, 0.01  # tried in turn, for `max_first_kl`
_OF_RANGES: dict[str, Callable] = {"min": np.min, "median": np.median, "max": np.max}
_MOST_SHOWN = 2000

# From a policy, its observations, actions and their log-probabilities, to (N, 2) bounds on r.
ClipRanges = Callable[[Policy, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@settings_class
class PPO(SharedSettings):
    n_steps: Count | None = None  # per environment and update; with None one update fills a stage
    log_std_init: LogStd = -0.5
    batch_size: Count = 256
    n_epochs: Count = 10
    clip_range: Positive = 0.2
    decay_clip_range: bool = False
    gae_lambda: Share = 0.95
    ent_coef: NonNegative = 0.0
    max_grad_norm: Positive = 0.5
    # Updates that train only the critic, after a start from a policy. Never the last update.
    critic_warmup: Annotated[int, Ge(0)] = 1
    # After such a start, the actor's rate is cut tenfold if its first update exceeds this KL.
    max_first_kl: Positive = 0.3
    fused: bool = True  # false computes the gradients with torch's autograd
    policy_net: UserClass | None = None  # an nn.Module of your own, in place of the actor
    policy_net_kwargs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_network_settings("policy_net", self.policy_net, self.policy_net_kwargs)
        super().__post_init__()

    @property
    def steps_per_env(self) -> int | None:
        return self.n_steps

    @property
    def steps_per_stage(self) -> int:
        return self.stage_steps or self.update_steps

    def actor_loss(
        self,
        actor: "Trainable",
        obs: "Tensor",
        actions: "Tensor",
        old_log_probs: "Tensor",
        advantages: "Tensor",
        clip_ranges: "Tensor",
    ) -> "Tensor":
        if len(advantages) > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        distribution = actor(obs)
        ratio = (distribution.log_prob(actions) - old_log_probs).clamp(max=20).exp()
        clipped = ratio.clamp(*clip_ranges.T.float())
        loss = -(ratio * advantages).minimum(clipped * advantages).mean()
        return loss - self.ent_coef * distribution.entropy().mean() if self.ent_coef else loss

    def critic_loss(self, critic: "Trainable", obs: "Tensor", returns: "Tensor") -> "Tensor":
        return 0.5 * (critic(obs)[:, 0] - returns).square().mean()

    def for_budget(self, steps: int) -> "PPO":
        """With a warm-up that leaves the actor at least one update."""
        most = steps // self.update_steps - 1
        if self.critic_warmup > max(most, PPO.critic_warmup):
            logging.getLogger(__name__).warning(
                "critic_warmup=%d would use up all %d steps, so it is cut to %d updates.",
                *(self.critic_warmup, steps, most),
            )
        return self if self.critic_warmup <= most else replace(self, critic_warmup=most)

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> "PPOAgent":
        return PPOAgent(self, task, runtime, init)


class PPOAgent(OnPolicyAgent):
    """`clip_ranges` gives each sample a range of its own, in place of 1 ± `clip_range`."""

    settings: PPO

    def __init__(
        self,
        settings: PPO,
        task: Task,
        runtime: Runtime,
        init: Policy | None,
        clip_ranges: ClipRanges | None = None,
    ) -> None:
        super().__init__(settings, task, runtime, init)
        self._own_ranges = clip_ranges
        self.last_clip_ranges: tuple[np.ndarray, np.ndarray] | None = None  # with their actions
        self._warmup = 0 if init is None else settings.critic_warmup
        self._tries_rate, self._rate_share = init is not None, 1.0
        self._critic = critic = self._new_critic()
        plain = self.built_in and not (self._policy.network.reserved or critic.reserved)
        self._fused = settings.fused and plain and runtime.device == "cpu"
        self.actor: Any
        self.critic: Any
        if self._fused:
            batch_size = min(settings.batch_size, settings.update_steps)
            self.actor = self._policy.network.trainer(batch_size)
            self.critic = critic.trainer(batch_size)
        else:
            from ..models.trainable import Trainable

            self.actor = Trainable.of_policy(self._policy, runtime.device)
            self.critic = Trainable.of_network(critic, runtime.device)

    def state(self) -> dict[str, np.ndarray]:
        share = {"rate_share": np.array([self._rate_share])} if self._rate_share < 1 else {}
        return super().state() | self._networks() | share

    def restore(self, state: dict[str, np.ndarray]) -> None:
        super().restore(state)
        self._rate_share = state.get("rate_share", np.ones(1)).item()
        self._tries_rate = self._tries_rate and not state["actor.steps"].item()
        self._restore_networks(state)

    def _networks(self) -> dict[str, np.ndarray]:
        return self.actor.state("actor") | self.critic.state("critic")

    def _restore_networks(self, state: dict[str, np.ndarray]) -> None:
        self.actor.restore(state, "actor")
        self.critic.restore(state, "critic")

    def _update(
        self, rollout: Rollout, samples: Samples, rng: np.random.Generator, rate: float
    ) -> np.ndarray:
        """One update at the usual rate can wreck a sharp policy, such as offline methods give."""
        if not self._tries_rate or self._updates < self._warmup:
            return super()._update(rollout, samples, rng, rate)
        self._tries_rate, most = False, self.settings.max_first_kl
        before = {name: array.copy() for name, array in self._networks().items()}
        kls = []
        for share in _RATE_SHARES:
            self._rate_share = share
            self._restore_networks(before)
            log_ratio = super()._update(rollout, samples, rng, rate)
            kls.append(approx_kl(log_ratio))
            if kls[-1] <= most:
                break
        if len(kls) > 1:
            logging.getLogger(__name__).warning(
                "The first update moved the given policy by a KL of %.2g, so it was taken again. "
                "The actor trains at %g of the learning_rate, which gave a KL of %.2g.%s",
                *(kls[0], self._rate_share, kls[-1]),
                "" if kls[-1] <= most else " That is still large: lower the learning_rate.",
            )
        return log_ratio

    def _values(self, inputs: np.ndarray) -> np.ndarray:
        return self._critic(inputs)

    def _clip_ranges(
        self, obs: np.ndarray, actions: np.ndarray, old: np.ndarray, remaining: float
    ) -> np.ndarray:
        decays = self.settings.decay_clip_range
        if self._own_ranges:
            ranges = self._own_ranges(self._policy, obs, actions, old)
            ranges = 1 + (ranges - 1) * remaining if decays else ranges
            shown = slice(None, None, -(-len(obs) // _MOST_SHOWN))
            self.last_clip_ranges = self._units.actions(actions[shown]), ranges[shown]
            return ranges
        reach = self.settings.clip_range * (remaining if decays else 1.0)
        return np.tile([1 - reach, 1 + reach], (len(obs), 1))

    def _metrics(self, samples: Samples, log_ratio: np.ndarray) -> dict[str, float]:
        metrics = super()._metrics(samples, log_ratio)
        for bound, values in zip(("low", "high"), samples.clip_ranges.T, strict=True):
            for name, summary in _OF_RANGES.items() if self._own_ranges else ():
                metrics[f"clip_{bound}_{name}"] = float(summary(values))
        return metrics

    def _learn(self, samples: Samples, rng: np.random.Generator, rate: float) -> None:
        settings, threads, share = self.settings, self.runtime.threads, self._rate_share
        batches = minibatches(len(samples.inputs), settings.batch_size, settings.n_epochs, rng)
        actor = None if self._updates < self._warmup else self.actor
        if self._fused:
            edges = self._policy.edges
            step = StepSettings(rate, settings.ent_coef, settings.max_grad_norm, edges, share)
            ppo_fused.update(actor, self.critic, samples, batches, step, threads)
            return
        inputs, actions, old, advantages, returns, ranges, critic_inputs = samples
        work: list[tuple] = [(self.critic, settings.critic_loss, (critic_inputs, returns), rate)]
        if actor is not None:
            columns = inputs, actions, old, advantages, ranges
            work.append((actor, settings.actor_loss, columns, rate * share))
        # The two networks share nothing, so a second thread changes the time and not the result.
        with ThreadPoolExecutor(min(threads, len(work))) as pool:
            jobs = [
                pool.submit(model.descend, loss, rows, batches, own_rate, settings.max_grad_norm)
                for model, loss, rows, own_rate in work
            ]
        for job in jobs:
            job.result()
