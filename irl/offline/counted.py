"""KLAC and BOPAH on Discrete observations and actions, from models that are counted."""

import logging
from typing import Any

import numpy as np

from ...demos.spaces import width
from ..models.soft_mdp import log_normalized
from ..models.tabular import policy_table, table_index, tabular_policy
from ..settings import names, warn_unused
from . import GRADIENT_STEPS
from .problem import Problem
from .tabular import HYPER_STEPS, CrossValidation, Model, divergence, solve

# Keeps ln μ finite, and leaves μ uniform in a state that was never seen.
_PRIOR_COUNT = 1e-6


log = logging.getLogger(__name__)


def point_out_unused(settings: Any, problem: Problem, steps: int, tuned: bool) -> None:
    """Most settings are for networks, and there are none here."""
    reason = "with Discrete observations and actions, which are solved exactly"
    used = {"gamma", "n_steps", "held_out", *(() if tuned else ["kl_weight"])}
    if tuned and not settings.n_centers:  # any other number gives each state its own weight
        used.add("n_centers")
    warn_unused(settings, set(names(settings)) - used, reason)
    if steps != GRADIENT_STEPS and not (tuned and steps <= HYPER_STEPS):
        beyond = f" beyond {HYPER_STEPS}" if tuned else ""
        log.warning("--steps has no effect%s %s.", beyond, reason)
    if problem.device != "cpu":
        log.warning("--device has no effect %s, on the CPU.", reason)


class CountedImprover:
    """With a `kl_weight` it solves the training episodes once. Without, it cross-validates."""

    def __init__(
        self,
        problem: Problem,
        kl_weight: float | None,
        per_state: bool = False,
        steps: int = 1,
    ) -> None:
        demos = problem.demos
        self._problem, self._steps, self._fixed = problem, steps, kl_weight is not None
        self._where = table_index(demos.transitions(), demos.action_space)
        counts = np.full((width(demos.observation_space), width(demos.action_space)), _PRIOR_COUNT)
        np.add.at(counts, self._where, 1)
        self._shares = counts.sum(axis=1) / counts.sum()
        behaviour = log_normalized(np.log(counts))
        rows = problem.usable(problem.training)
        odd = np.unique(demos.episode[rows], return_inverse=True)[1] % 2 == 1
        self._model = self._counted(rows)
        halves = self._counted(rows[odd]), self._counted(rows[~odd])
        self._search = CrossValidation(halves, behaviour, demos.episodes, per_state)
        if kl_weight is not None:
            self._search.weights[:] = kl_weight
        self.policy = tabular_policy(demos.observation_space, demos.action_space, behaviour)

    def advance(self, first: int, last: int) -> dict[str, float]:
        search = self._search
        if self._fixed:
            log_policy = solve(self._model, search.log_behaviour, search.weights)[0]
        else:
            per_step = min(HYPER_STEPS / self._steps, 1)
            search.climb(round(per_step * last) - round(per_step * first))
            log_policy = search.log_policy(self._model)
        self.policy.network.layers[0][0][:] = log_policy.clip(min=-50)
        surveyed = self.survey(np.eye(len(log_policy)))
        metrics = {"kl_weight": surveyed.pop("kl_weight")}
        metrics |= {"kl": divergence(log_policy, search.log_behaviour), **surveyed}
        return {name: float(self._shares @ each) for name, each in metrics.items()}

    def survey(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        log_policy, states = policy_table(self.policy), observations.argmax(axis=1)
        values = (np.exp(log_policy) * self._model.action_values(log_policy)).sum(axis=1)
        values = values[states] * self._problem.reward_unit
        return {"kl_weight": self._search.weights[states], "value": values}

    def arrays(self) -> dict[str, np.ndarray]:
        return {"actor": self.policy.network.parameters, "weights": self._search.weights}

    def _counted(self, rows: np.ndarray) -> Model:
        problem, demos = self._problem, self._problem.demos
        where = self._where[0][rows], self._where[1][rows]
        shape = width(demos.observation_space), width(demos.action_space)
        counts, sums = np.zeros((2, *shape))
        moves = np.zeros((*shape, shape[0]))
        np.add.at(counts, where, 1)
        np.add.at(sums, where, problem.rewards[rows])
        next_states = demos.next_observations[rows].argmax(axis=1)
        np.add.at(moves, (*where, next_states), ~demos.terminated[rows])
        tried, counts = counts > 0, np.maximum(counts, 1)
        # An untried action ends the episode. Where rewards are costs, that must not be a relief.
        untried = min(float(problem.rewards.min()), 0) / (1 - problem.gamma)
        start = np.bincount(where[0][problem.age[rows] == 0], minlength=shape[0])
        rewards = np.where(tried, sums / counts, untried)
        return Model(moves / counts[..., None], rewards, start / max(start.sum(), 1), problem.gamma)
