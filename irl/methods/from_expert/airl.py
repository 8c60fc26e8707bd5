"""Adversarial inverse reinforcement learning (Fu, Luo and Levine, 2018).

GAIL with the logit g + γ h(s′) − h(s) − α ln π(a|s). The potential h takes up what only shapes the
reward, and g alone is trained on.

Departures: the discriminator learns against all earlier policies and not only the last, so that g
still knows the way that a fresh agent must take; α is a setting, where the paper has 1; g reads the
state after the step; absorbing states; a penalty that makes g smooth and dependent on few inputs.
For a fresh agent's sake the policy is restarted once, and g is then fitted anew (`refit`) and given
guidance (`retraining`).
"""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Lt
from torch import Tensor

from ....demos.demos import Demos
from ....demos.layout import Layout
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
from ...settings import NonNegative, Share, changed, names, settings_class, stored_as, warn_unused
from ..base import Recovery, Simulator
from ..reward_models import changed_settings, check_reward_net, fitted_normalizer
from .adversarial import Adversarial, train_against
from .discriminator import (
    Discriminator,
    DiscriminatorSettings,
    convergence_warnings,
    gradient_penalties,
    logistic_loss,
)
from .refit import RefitSettings, refitted
from .retraining import GuidanceSettings, Retraining


@settings_class
@fields_from(RefitSettings)
@fields_from(GuidanceSettings)
@fields_from(DiscriminatorSettings)
class AIRL(Adversarial):
    makes_reward: ClassVar[bool] = True

    alpha: NonNegative = 0.01  # the expert's entropy weight; with more, ln π does g's work
    replay: Share = 0.5  # share of the discriminator's batch that comes from earlier updates
    state_only: bool | None = stored_as(True)  # by default only the guidance reads the action
    restart_share: Annotated[float, Ge(0), Lt(1)] = 0.75  # of the steps, from the clone
    gradient_penalty: NonNegative = 0.0
    sparsity: NonNegative = 5.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_reward_net(self, [])

    def fit(self, demos: Demos, runtime: Runtime, simulator: Simulator) -> Recovery:
        discriminator = ShapedDiscriminator(self, demos, runtime)
        refits = self.refit and self.reward_net is None  # type: ignore[attr-defined]
        refits = refits and Layout.of(demos.observation_space).is_plain
        can_restart = refits and demos.has_actions and not self.from_clone
        can_restart = can_restart and self.generator_is_ppo and "activation" not in self._given()
        self._warn_unused(refits, can_restart, demos)
        policies, metrics = train_against(
            discriminator, self, demos, runtime, simulator, self.restart_share * can_restart
        )

        def recovery(reward: Reward, policy: Policy, of_endings: dict[str, Any]) -> Recovery:
            summary: dict[str, Any] = (
                metrics | of_endings | {"warnings": convergence_warnings(metrics)}
            )
            summary["notes"] += discriminator.notes
            return Recovery(reward=reward, clone=policy, summary=summary)

        absorption = discriminator.absorption
        if not refits:
            g = discriminator.reward()
            return recovery(g, policies[0], absorption.value_endings(g))
        retraining = Retraining(self, absorption, policies, simulator, runtime)
        metrics["simulator_steps"] += retraining.ranked.steps

        def against(*failed: Demos) -> Recovery:
            others = [absorption.past_steps(), retraining.ranked, *failed]
            network = refitted(self, absorption.expert, others, retraining.goal, runtime)
            reward: Reward = network
            if failed and retraining.goal and network.state_only and not network.feature_names:
                reward, summary = retraining.of_progress(network, self.failure_cost)  # type: ignore[attr-defined]
                return recovery(reward, retraining.policy, summary)
            if retraining.can_guide and not self.state_only:
                reward = retraining.guided(reward, repairing=bool(failed))
            return recovery(reward, retraining.policy, retraining.settle(reward))

        found = against()
        return replace(found, _repair=(found.reward, against))

    def _warn_unused(self, refits: bool, can_restart: bool, demos: Demos) -> None:
        of_guidance, of_refit = names(GuidanceSettings), names(RefitSettings)[1:]
        if not refits:
            warn_unused(self, of_guidance + of_refit, "with images, a reward_net or refit=false")
        elif self.state_only or not demos.has_actions:
            warn_unused(self, of_guidance, "with state_only=true, or on states alone")
        if not can_restart:
            reason = "unless a tanh PPO starts from scratch, on demos with actions, before a refit"
            warn_unused(self, ["restart_share"], reason)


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
        is_usual = not {"sparsity", "gradient_penalty", "reward_net"} & {*changed(settings)}
        if is_usual and network.reserved:  # no few pixels tell the whole of a reward
            self.penalties = 1.0, 0.0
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
        g, h = self.model, self.potential
        return (
            logistic_loss(self.logits(table))
            + gradient_penalties(g, rows, self.mix(table), *self.penalties, g.input_std)
            + gradient_penalties(h, obs, self.mix(table), *self.penalties)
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
