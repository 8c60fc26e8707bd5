"""Adversarial inverse reinforcement learning (Fu, Luo and Levine, 2018).

GAIL with the logit g + γ h(s′) − h(s) − α ln π(a|s). The potential h takes up what only shapes the
reward, and g alone is trained on and kept.

Departures: the discriminator learns against all earlier policies and not only the last, so that g
still knows the way that a fresh agent must take; α is a setting, where the paper has 1; g reads the
state after the step; absorbing states; a penalty that makes g smooth and dependent on few inputs.
"""

from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from ....demos.demos import Demos
from ....demos.spaces import width
from ....demos.states import need_actions
from ....errors import OnlookerError
from ...learners import find_learner
from ...learners.base import fields_from
from ...models.modules import FlatAdam, FlatModule
from ...models.networks import network_for
from ...models.normalizer import Normalizer
from ...models.policy import Policy
from ...models.reward import Reward
from ...runtime import Runtime
from ...settings import NonNegative, Share, settings_class
from ..base import Recovery, Simulator
from ..reward_models import changed_settings, fitted_normalizer
from .adversarial import Adversarial, train_against
from .discriminator import (
    Discriminator,
    DiscriminatorSettings,
    allow_reward_net,
    convergence_warnings,
    gradient_penalties,
    logistic_loss,
)


@settings_class
@fields_from(DiscriminatorSettings)
class AIRL(Adversarial):
    makes_reward: ClassVar[bool] = True

    alpha: NonNegative = 0.01  # the expert's entropy weight; with more, ln π does g's work
    replay: Share = 0.5  # share of the discriminator's batch that comes from earlier updates
    state_only: bool = True
    gradient_penalty: NonNegative = 0.0
    sparsity: NonNegative = 5.0

    def __post_init__(self) -> None:
        super().__post_init__()
        allow_reward_net(self, [])

    def fit(self, demos: Demos, runtime: Runtime, simulator: Simulator) -> Recovery:
        discriminator = ShapedDiscriminator(self, demos, runtime)
        policy, metrics = train_against(discriminator, self, demos, runtime, simulator)
        reward = discriminator.reward()
        summary: dict[str, Any] = metrics | discriminator.absorption.value_endings(reward)
        summary["notes"] += discriminator.notes
        summary["warnings"] = convergence_warnings(metrics)
        return Recovery(reward=reward, clone=policy, summary=summary)


class ShapedDiscriminator(Discriminator):
    """`model` is g."""

    def __init__(self, settings: AIRL, demos: Demos, runtime: Runtime) -> None:
        super().__init__(settings, demos, runtime)
        space, units = demos.observation_space, self.settings.disc_units
        network = network_for(space, (units, units, 1), "relu").initialize(self.rng, 0.01)
        self.potential = FlatModule(network, self.device)
        self.optimizers.append(FlatAdam(self.potential.flat))
        self.normalizer = Normalizer.for_space(space)
        self.alpha = settings.alpha
        self.notes: list[str] = []
        if self.alpha and not demos.has_actions:
            if "alpha" in changed_settings(settings):
                need_actions(demos, "The setting alpha")
            self.alpha = 0.0
            self.notes.append("The demos have no actions to give a log-probability, so alpha is 0.")

    def logits(self, table: Tensor) -> Tensor:
        rows, obs, next_obs, discounts, log_probs = self._columns(table)
        h = self.potential.weights()
        shaping = discounts * h(next_obs) - h(obs)
        return self.model(rows) + (shaping - self.alpha * log_probs).view(-1)

    def loss(self, table: Tensor) -> Tensor:
        rows, obs, *_ = self._columns(table)
        g, h, settings = self.model, self.potential, self.settings
        return (
            logistic_loss(self.logits(table))
            + gradient_penalties(g, rows, self.mix(table), settings, g.input_std)
            + gradient_penalties(h, obs, self.mix(table), settings)
        )

    def reward(self) -> Reward:
        """g, with the absorbing state of failures at zero.

        Where no episode ends the constant is arbitrary, and a large one would drown the rest in
        a new agent's critic. There the policies' mean is zero.
        """
        reward, level = self.model.reward(), self.absorbing[0]
        if not self.absorption.saw_an_end:
            level = self.rewards(self.absorption.past_steps().transitions()).mean()
        reward.shift = -float(level)
        return reward

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | self.normalizer.arrays("states")

    def restore(self, state: dict[str, np.ndarray]) -> None:
        super().restore(state)
        self.normalizer = Normalizer.from_arrays(state, "states")

    def standardize(self, sides: list[Demos]) -> None:
        super().standardize(sides)
        states = (each.next_observations for each in sides)
        self.normalizer = fitted_normalizer(states, self.normalizer)

    def table(self, steps: Demos, policy: Policy) -> np.ndarray:
        columns = (
            self.model.rows(steps.transitions()),
            self.normalizer(steps.observations),
            self.normalizer(steps.next_observations),
            self.absorption.gamma * ~steps.terminated[:, None],
            self._log_probs(steps, policy)[:, None],
        )
        return np.hstack(columns, dtype=np.float32)

    def _columns(self, table: Tensor) -> list[Tensor]:
        size = width(self.expert.observation_space)
        return list(table.split([table.shape[1] - 2 * size - 2, size, size, 1, 1], dim=1))

    def _log_probs(self, steps: Demos, policy: Policy) -> np.ndarray:
        """Without ln π, the logit is that of an expert who seeks no entropy, which is α = 0."""
        try:
            if self.alpha:
                return policy.log_probability(steps.observations, steps.actions)
        except OnlookerError as error:
            if self.settings.generator_is_ppo:
                raise
            cause = f"The policy of the generator {find_learner(self.settings.generator)[0]}"
            if "alpha" in changed_settings(self.settings):
                raise OnlookerError(
                    f"{cause} gives no log-probability, which alpha={self.alpha} would weigh. "
                    "Set alpha=0, or use the generator ppo."
                ) from error
            self.alpha = 0.0
            self.notes.append(f"{cause} gives no log-probability, so alpha is 0.")
        return np.zeros(steps.steps)
