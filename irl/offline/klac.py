"""KL-regularised actor-critic (Lee, Lee, Vrancx, Kim and Kim, 2020).

Maximises E Σ γᵗ [r − α(s) κ(s)], where κ = KL(π ‖ μ) and μ is the policy that made the data. One
block of critics values the reward and another the KL, so α can change without spoiling either.
The actor minimises mean[α κ − Σₖ ξₖ Qᵏ − Qʳ], where α(s) = Σₖ ξₖ cₖ(s). Here there is one ξ, fixed.

Departures: μ is cloned first and then held, and π starts from it; both are unsquashed Gaussians
whose spread does not depend on the state, with clipped actions censored; the policy acts by
itself, and not by the best of ten draws.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..methods.base import Needs
from ..methods.cloning import Cloner
from ..models.policy import Policy
from ..settings import check_positive
from .actors import actions_for
from .base import Improver
from .counted import CountedImprover, is_tabular
from .critics import Batch, Block, CriticSettings, Diverged, check_values, pair, remaining
from .problem import Problem

_WATCHED_STATES = 2048
_KL_SCALE = 10.0  # about the discounted sum of a KL that a useful weight allows


@dataclass(frozen=True, kw_only=True)
class KLAC(CriticSettings):
    needs: ClassVar[Needs] = Needs(vectors=True)

    kl_weight: float = 0.25  # α, for rewards whose sum over n steps has about unit spread
    actor_learning_rate: float = 1e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(self, ["kl_weight", "actor_learning_rate"])

    def start(self, problem: Problem, steps: int, seed: int) -> Improver:
        if is_tabular(problem.demos):
            return CountedImprover(problem, self.kl_weight)
        return KLACImprover(self, problem, steps, seed)


class KLACImprover:
    def __init__(
        self, settings: KLAC, problem: Problem, steps: int, seed: int, features: int = 1
    ) -> None:
        self.settings, self.problem, self.steps, self.seed = settings, problem, steps, seed
        self.rng = np.random.default_rng(seed)
        self.clone = _behaviour(problem, settings, seed)
        self.policy = self.clone.copy()
        self.actor = self.policy.network.trainer(settings.batch_size)
        self.actions = actions_for(self.policy, self.clone, problem.demos)
        self.data = Batch.of(problem, self.clone, self.actions)
        self.behaviour = self.clone.network(self.data.states)
        self.rows = rows = problem.usable(problem.training)
        self.range = problem.value_range()
        self.reward_block = Block(settings, self.data, rows, self.rng, steps, 1, *self.range)
        self.kl_block = Block(
            settings, self.data, rows, self.rng, steps, features, _KL_SCALE / features
        )
        self.coefficients = np.full(features, settings.kl_weight, np.float32)  # ξ
        self._watched = self.data.states[self.rng.choice(rows, _WATCHED_STATES)]

    def features(self, states: np.ndarray) -> np.ndarray:
        """cₖ(s), shape (N, features)."""
        return np.ones((len(states), 1), np.float32)

    def advance(self, first: int, last: int) -> dict[str, float]:
        self.rng = np.random.default_rng([self.seed, first])
        with np.errstate(all="ignore"):
            for number in range(first + 1, last + 1):
                self.step(number)
            states = self._watched
            values = self.reward_block.v(states)
            divergence = self.actions.divergence(
                self.policy.network(states), self.clone.network(states)
            )
        check_values(values, self.problem)
        if not np.isfinite(divergence).all():
            raise Diverged
        return {
            "kl_weight": float((self.features(states) @ self.coefficients).mean()),
            "kl": float(divergence.mean()),
            "value": float(values.mean()) * self.problem.reward_unit,
        }

    def step(self, number: int) -> None:
        rows = self.rows[self.rng.integers(len(self.rows), size=self.settings.batch_size)]
        batch, behaviour = self.data.select(rows), self.behaviour[rows]
        outputs = self.actor.forward(batch.states)
        noise = self.policy.noise(self.rng, self.actions.draws, len(rows))
        tried = pair(batch.states, self.actions.sample(outputs, behaviour, noise))
        features = self.features(batch.states)
        charged = features * self.actions.divergence(outputs, behaviour)[:, None]

        values, slopes = np.zeros(len(tried), np.float32), np.zeros_like(tried)
        for block, weights, terms in (
            (self.reward_block, np.ones(1, np.float32), (batch.rewards, 0.0)),
            (self.kl_block, self.coefficients, (0.0, charged)),
        ):
            each = block.update(number, rows, batch, tried, *terms)
            shares = weights / len(each)
            values += each.sum(axis=0) @ shares
            slopes += block.advantage.input_slope(np.broadcast_to(shares, each.shape)).sum(axis=0)
        outputs[:], self.actor.extra_gradient[:] = self.actions.slopes(
            outputs,
            behaviour,
            features @ self.coefficients,
            noise,
            values.reshape(noise.shape[:2]),
            slopes[:, batch.states.shape[1] :].reshape(noise.shape),
        )
        self.actor.backward()
        self.actor.steps = number - 1
        self.actor.step(self.settings.actor_learning_rate * remaining(number, self.steps))

    def survey(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        states = self.policy.normalizer(observations)
        values = self.reward_block.v(states)[0, :, 0] * self.problem.reward_unit
        return self.features(states) @ self.coefficients, values

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "actor": self.policy.network.parameters,
            "actor.moments": self.actor.moments,
            "coefficients": self.coefficients,
            **self.reward_block.arrays("reward"),
            **self.kl_block.arrays("kl"),
        }


def _behaviour(problem: Problem, settings: KLAC, seed: int) -> Policy:
    demos = problem.demos.select(problem.training)
    cloner = Cloner(demos, seed, settings.net_arch)
    cloner.fit(demos)
    return cloner.policy()
