"""Batch optimisation of policy and hyperparameter (Lee, Lee, Vrancx, Kim and Kim, 2020).

KLAC, whose weights ξₖ = exp(β + ηₖ) climb the unregularised return J on held-out episodes. A third
block Qᵛ values the policy on those alone. With covariances over a ~ π(·|s), and Q = Qʳ + Σ ξₖ Qᵏ,

    ∂J/∂β = Σₛ ρ(s) · −Cov(Qʳ, Qᵛ) / α,
    ∂J/∂ηₖ = Σₛ ρ(s) ξₖ [Cov(Qᵏ, Qᵛ) / α − cₖ Cov(Q, Qᵛ) / α²].

So the weight falls where training and held-out data agree about the actions. The visits ρ are
importance weights on the held-out episodes.

Departures: the schedule is a share of the budget; states are drawn in proportion to ρ, in place of
a sum over episodes; only the ratio in ρ is clipped, and not its discount; each covariance comes
from one centred sample; centres are farthest points; the KL critics are no wider than the others.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist

from ...errors import OnlookerError
from ..accel.kernels import adam_step
from ..settings import check_positive, check_range
from .base import Improver
from .counted import CountedImprover, is_tabular
from .critics import Block, pair
from .klac import KLAC, KLACImprover
from .problem import Problem

_MOST_LOG_RATIO = 7.0
_MOST_LOCAL = math.log(2)  # of |ηₖ|
_CANDIDATES = 10_000  # states that may become a centre
_HELD_OUT_ROWS = 20_000  # at most, for one hypergradient
_STATES, _DRAWS = 128, 20


@dataclass(frozen=True, kw_only=True)
class BOPAH(KLAC):
    kl_weight: float = 1.0  # at the start
    min_kl_weight: float = 0.32  # bounds on the common factor, which a state may halve or double
    max_kl_weight: float = 250.0
    n_centers: int = 20  # of the features; with none the weight is the same in every state
    warmup: float = 0.2  # share of the steps before the weight moves
    hyper_steps: int = 100  # spread evenly over the rest
    hyper_learning_rate: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(self, ["min_kl_weight", "hyper_steps", "hyper_learning_rate"])
        check_range(self, ["n_centers"], 0, 1000)
        check_range(self, ["warmup"], 0, 0.99)
        if not self.min_kl_weight <= self.kl_weight <= self.max_kl_weight:
            raise OnlookerError(
                f"kl_weight={self.kl_weight} is not from min_kl_weight={self.min_kl_weight} to "
                f"max_kl_weight={self.max_kl_weight}. Change one of them."
            )

    def start(self, problem: Problem, steps: int, seed: int) -> Improver:
        if is_tabular(problem.demos):
            return CountedImprover(problem, None, bool(self.n_centers), steps)
        return BOPAHImprover(self, problem, steps, seed)


@dataclass(frozen=True, kw_only=True)
class BOPAHSingle(BOPAH):
    min_kl_weight: float = 0.16
    max_kl_weight: float = 500.0
    n_centers: int = 0


class BOPAHImprover(KLACImprover):
    settings: BOPAH

    def __init__(self, settings: BOPAH, problem: Problem, steps: int, seed: int) -> None:
        super().__init__(settings, problem, steps, seed, features=settings.n_centers + 1)
        candidates = self.data.states[self.rng.choice(self.rows, _CANDIDATES)]
        self._centres = farthest_points(candidates, settings.n_centers)
        distances = pdist(self._centres, "sqeuclidean")
        typical = np.median(distances[distances > 0]) if distances.any() else 1.0
        self._bandwidth = 0.5 * math.sqrt(typical / 2)
        self._held_out = problem.usable(problem.held_out)
        self.held_out_block = Block(
            settings, self.data, self._held_out, self.rng, steps, 1, *self.range
        )
        due = np.linspace(settings.warmup * steps, steps, settings.hyper_steps, endpoint=False)
        self._due = set(np.ceil(due).astype(int).tolist())
        self._logs = np.zeros(settings.n_centers + 2, np.float32)  # β, then the ηₖ
        self._logs[0] = math.log(settings.kl_weight)
        self._moments = np.zeros((2, len(self._logs)), np.float32)
        self._hyper_steps = np.zeros(1, np.int64)

    def features(self, states: np.ndarray) -> np.ndarray:
        return bump_features(states, self._centres, self._bandwidth)

    def step(self, number: int) -> None:
        super().step(number)
        rows = self._held_out[self.rng.integers(len(self._held_out), size=self.settings.batch_size)]
        batch = self.data.select(rows)
        tried = self._tried(batch.states, self.actions.draws)
        self.held_out_block.update(number, rows, batch, tried, batch.rewards, 0.0)
        if number in self._due:
            self._climb(self.hypergradient())

    def hypergradient(self) -> np.ndarray:
        """∂J/∂β and each ∂J/∂ηₖ, up to a common positive factor."""
        rows, visits = self._visits()
        states = self.data.states[self.rng.choice(rows, _STATES, p=visits / visits.sum())]
        tried = self._tried(states, _DRAWS)
        reward, kl, held_out = (
            block.cautious(block.advantage(tried)).reshape(_DRAWS, _STATES, -1)
            for block in (self.reward_block, self.kl_block, self.held_out_block)
        )
        slopes = state_slopes(reward, kl, held_out, self.features(states), self.coefficients)
        return slopes.mean(axis=0)

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | {
            **self.held_out_block.arrays("held_out"),
            "logs": self._logs,
            "logs.moments": self._moments,
            "logs.steps": self._hyper_steps,
        }

    def _tried(self, states: np.ndarray, draws: int) -> np.ndarray:
        noise = self.policy.noise(self.rng, draws, len(states))
        both = self.policy.network(states), self.clone.network(states)
        return pair(states, self.actions.sample(*both, noise))

    def _visits(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of some held-out episodes, as far as the discount reaches, and their ρ."""
        problem, gamma = self.problem, self.problem.gamma
        rows = problem.held_out[gamma ** problem.age[problem.held_out] > 0.01]
        if len(rows) > _HELD_OUT_ROWS:
            ids, index = np.unique(problem.demos.episode[rows], return_inverse=True)
            rows = rows[
                self.rng.permutation(len(ids))[index] <= len(ids) * _HELD_OUT_ROWS / len(rows)
            ]
        steps = problem.demos.observations[rows], problem.demos.actions[rows]
        ratios = self.policy.log_probability(*steps) - self.clone.log_probability(*steps)
        return rows, importance_weights(ratios, problem.age[rows], gamma)

    def _climb(self, gradient: np.ndarray) -> None:
        settings, logs = self.settings, self._logs
        if not settings.n_centers:
            gradient[1:] = 0
        self._hyper_steps += 1
        number, rate = self._hyper_steps.item(), settings.hyper_learning_rate
        adam_step(logs, -gradient.astype(np.float32), self._moments, number, rate, np.inf)
        logs[0] = logs[0].clip(*np.log([settings.min_kl_weight, settings.max_kl_weight]))
        logs[1:] = logs[1:].clip(-_MOST_LOCAL, _MOST_LOCAL)
        self.coefficients[:] = np.exp(logs[0] + logs[1:])


def state_slopes(
    reward: np.ndarray,
    kl: np.ndarray,
    held_out: np.ndarray,
    features: np.ndarray,
    coefficients: np.ndarray,
) -> np.ndarray:
    """Each state's part in (∂J/∂β, ∂J/∂ηₖ…), from values shaped (draws, states, outputs)."""
    centred = (held_out - held_out.mean(axis=0)) / (len(held_out) - 1)
    of_reward, of_kl = (((q - q.mean(axis=0)) * centred).sum(axis=0) for q in (reward, kl))
    weights = (features @ coefficients)[:, None]
    of_both = of_reward + (of_kl @ coefficients)[:, None]
    local = coefficients * (of_kl / weights - features * of_both / weights**2)
    return np.hstack([-of_reward / weights, local])


def importance_weights(log_ratios: np.ndarray, age: np.ndarray, gamma: float) -> np.ndarray:
    """γᵗ Π_{i<t} π/μ along consecutive episodes, where `age` is t."""
    before = np.cumsum(log_ratios, dtype=np.float64) - log_ratios
    within = before - before[np.arange(len(age)) - age]
    return gamma**age * np.exp(within.clip(-_MOST_LOG_RATIO, _MOST_LOG_RATIO))


def farthest_points(states: np.ndarray, count: int) -> np.ndarray:
    chosen, nearest = np.zeros(count, int), np.full(len(states), np.inf)
    for index in range(1, count):
        nearest = np.minimum(nearest, np.square(states - states[chosen[index - 1]]).sum(axis=1))
        chosen[index] = nearest.argmax()
    return states[chosen]


def bump_features(states: np.ndarray, centres: np.ndarray, bandwidth: float) -> np.ndarray:
    """A bump for each centre after one for elsewhere, adding up to 1."""
    bumps = np.exp(np.square(states[:, None] - centres).sum(axis=2) / (-2 * bandwidth))
    total = bumps.sum(axis=1, keepdims=True)
    return np.hstack([np.maximum(1 - total, 0), bumps]) / np.maximum(total, 1)
