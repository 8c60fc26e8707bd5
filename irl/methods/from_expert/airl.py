"""Adversarial inverse reinforcement learning (Fu, Luo and Levine, 2018).

GAIL with the logit g + γ h(s′) − h(s) − α ln π(a|s). The potential h takes up what only shapes the
reward, and g alone is trained on and kept.

Departures: the discriminator learns against all earlier policies and not only the last, so that g
still knows the way that a fresh agent must take; α is a setting, where the paper has 1; g reads the
state after the step; absorbing states; a penalty that makes g smooth and dependent on few inputs.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ....demos.demos import Demos
from ....features import Transitions
from ...envs.rollout import Rollout
from ...learners.base import whole_stages
from ...models.network_reward import NetworkReward
from ...models.policy import Policy
from ...runtime import Runtime
from ...settings import check_range
from ..base import Recovery, Simulator
from .adversarial import train_against
from .discriminator import (
    Discriminator,
    DiscriminatorSettings,
    convergence_warnings,
    logistic_slopes,
)

_KEPT_STEPS = 131_072  # of the policy, and as many of the expert


@dataclass(frozen=True, kw_only=True)
class AIRL(DiscriminatorSettings):
    makes_reward: ClassVar[bool] = True

    alpha: float = 0.01  # the expert's entropy weight; with more, ln π does g's work
    replay: float = 0.5  # share of the discriminator's batch that comes from earlier updates
    state_only: bool = True
    gradient_penalty: float = 0.0
    sparsity: float = 5.0

    def __post_init__(self) -> None:
        check_range(self, ["alpha"], 0)
        check_range(self, ["replay"], 0, 1)
        super().__post_init__()

    def fit(self, demos: Demos, runtime: Runtime, simulator: Simulator) -> Recovery:
        judge = ShapedDiscriminator(self, demos, runtime.seed)
        policy, figures = train_against(judge, self, demos, runtime, simulator)
        summary = {**figures, "warnings": convergence_warnings(figures)}
        return Recovery(reward=judge.reward(), clone=policy, summary=summary)


class Steps(NamedTuple):
    rows: np.ndarray  # what g reads, which begins with the next state
    states: np.ndarray
    discounts: np.ndarray  # (N, 1) γ, or 0 on a terminating step
    log_probabilities: np.ndarray  # (N, 1) under the policy that was being judged


class ShapedDiscriminator(Discriminator):
    settings: AIRL

    def __init__(self, settings: AIRL, demos: Demos, seed: int) -> None:
        super().__init__(settings, demos, seed)
        self.potential = self.new_network(demos.observations.shape[1])
        self.saw_an_end = bool(self.expert.terminated.any())
        updates = whole_stages(settings.steps, settings) // settings.update_steps
        self._share = max(min(_KEPT_STEPS // updates, settings.update_steps), 1)
        self._kept: list[np.ndarray] = []

    def reward(self) -> NetworkReward:
        """g, with the absorbing state at zero.

        Where no episode ends the constant is arbitrary, and a large one would drown the rest in
        a new agent's critic. There the policies' mean is zero.
        """
        level = self.absorbing
        if not self.saw_an_end:
            rows = self._columns(np.concatenate(self._kept, axis=1)[1]).rows
            level = float(self.network(rows).mean())
        return NetworkReward(
            self.inputs, self.normalizer, self.network.networks(), -level, self.settings.state_only
        )

    def descend(self, rollout: Rollout, policy: Policy) -> np.ndarray:
        settings = self.settings
        self.saw_an_end |= bool(rollout.transitions.terminated.any())
        drawn = self.expert.select(self.rng.integers(self.expert.steps, size=len(rollout)))
        sides = (drawn.transitions(), drawn.actions), (rollout.transitions, rollout.sampled_actions)
        newest = np.stack([self._table(*side, policy) for side in sides])
        self._kept.append(self.rng.choice(newest, self._share, replace=False, axis=1))
        kept = np.concatenate(self._kept, axis=1)
        old = round(settings.replay * settings.disc_batch_size)
        for _ in range(settings.disc_steps):
            self.steps += 1
            parts = (kept, old), (newest, settings.disc_batch_size - old)
            batch = np.concatenate([self.rng.choice(*part, axis=1) for part in parts], axis=1)
            steps = self._columns(batch.reshape(-1, batch.shape[2]))
            self.gradients(steps)
            self.penalised_step(self.network, steps.rows)
            self.penalised_step(self.potential, steps.states)
        return self.gradients(self._columns(newest[:, :512].reshape(-1, newest.shape[2])))

    def gradients(self, steps: Steps) -> np.ndarray:
        """Set those of g and h for a batch whose first half is the expert's. Returns its logits."""
        width = steps.states.shape[1]
        after, before = np.split(
            self.potential(np.vstack([steps.rows[:, :width], steps.states])), 2, 1
        )
        logits = self.network(steps.rows) + steps.discounts * after - before
        logits -= self.settings.alpha * steps.log_probabilities
        slopes = logistic_slopes(logits)
        self.network.backward(slopes)
        self.potential.backward(np.concatenate([steps.discounts * slopes, -slopes], axis=1))
        return logits

    def _table(self, steps: Transitions, sampled: np.ndarray, policy: Policy) -> np.ndarray:
        """The fields of `Steps`, side by side."""
        states = self.rows(steps._replace(next_observations=steps.observations))
        columns = (
            self.rows(steps),
            states[:, : steps.observations.shape[1]],
            self.settings.gamma * ~steps.terminated,
            policy.log_probability(steps.observations, sampled),
        )
        return np.column_stack(columns).astype(np.float32)

    def _columns(self, table: np.ndarray) -> Steps:
        return Steps(*np.split(table, [self.expert_rows.shape[1], -2, -1], axis=1))
