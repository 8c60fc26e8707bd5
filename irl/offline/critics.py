"""A critic block: an ensemble of Q networks, a V network, and V's slowly following target."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...errors import OnlookerError
from ..models.ensemble import Ensemble
from ..models.policy import Policy
from ..settings import check_discount, check_layers, check_positive, check_range
from .actors import Actions
from .problem import Problem

_SMOOTHNESS = 0.02
# The penalty costs a backward pass, so it is taken this many times less often and more strongly.
_SMOOTH_EVERY = 4
# No true value exceeds the largest reward paid for ever. One that is this many times more diverged.
_RUNAWAY = 3.0


@dataclass(frozen=True, kw_only=True)
class CriticSettings:
    gamma: float = 0.99
    n_steps: int = 1  # logged rewards in a critic's target, before V takes over
    learning_rate: float = 3e-4  # it falls linearly to zero, as the actor's does
    batch_size: int = 64
    net_arch: tuple[int, ...] = (100, 100)  # of the critics, and of the policy
    n_critics: int = 5
    tau: float = 0.005  # the share of V that its target takes over at each step
    pessimism: float = 1.0  # standard deviations of the ensemble that are taken off its mean
    lipschitz: float = 30.0  # a critic's slope is penalised beyond this much for each input
    held_out: float = 0.2  # share of the episodes

    def __post_init__(self) -> None:
        check_discount(self)
        check_positive(self, ["learning_rate", "batch_size", "n_critics", "tau", "lipschitz"])
        check_positive(self, ["held_out", "n_steps"])
        check_range(self, ["tau"], 0, 1)
        check_range(self, ["held_out"], 0, 0.9)
        check_range(self, ["pessimism"], 0)
        check_layers(self)


class Batch(NamedTuple):
    """Stretches of n steps, as critics see them."""

    states: np.ndarray
    pairs: np.ndarray  # each state beside its logged action
    rewards: np.ndarray  # (N, 1)
    next_states: np.ndarray
    discounts: np.ndarray  # (N, 1) γⁿ, or 0 after a terminating step

    @classmethod
    def of(
        cls, problem: Problem, clone: Policy, actions: Actions, settings: CriticSettings
    ) -> "Batch":
        demos = problem.demos
        rewards, last, discounts = problem.looking_ahead(settings.n_steps, settings.gamma)
        states = clone.normalizer(demos.observations)
        return cls(
            states,
            np.hstack([states, actions.encode(demos.actions, clone.network(states))]),
            rewards[:, None],
            clone.normalizer(demos.next_observations[last]),
            discounts[:, None],
        )

    def select(self, rows: np.ndarray) -> "Batch":
        return Batch(*(column.take(rows, axis=0) for column in self))


class Block:
    """Each Q weights each of the `rows` by how often its own bootstrap sample drew it."""

    def __init__(
        self,
        settings: CriticSettings,
        data: Batch,
        rows: np.ndarray,
        rng: np.random.Generator,
        steps: int,
        outputs: int = 1,
        scale: float = 1.0,
        offset: float = 0.0,
    ) -> None:
        self.settings, self._steps = settings, steps
        members, later = settings.n_critics, (*settings.net_arch, outputs)
        self.q = Ensemble(members, (data.pairs.shape[1], *later), rng, scale, offset)
        self.v, self.target = (
            Ensemble(1, (data.states.shape[1], *later), rng, scale, offset) for _ in range(2)
        )
        self.target.parameters[:] = self.v.parameters
        self._counts = np.zeros((len(data.states), members), np.uint8)
        for counts in self._counts.T:
            counts[:] = np.bincount(rng.choice(rows, len(rows)), minlength=len(counts))

    def update(
        self,
        number: int,
        rows: np.ndarray,
        batch: Batch,
        tried: np.ndarray,
        paid: np.ndarray | float,
        charged: np.ndarray | float,
    ) -> np.ndarray:
        """One step towards Q = paid + γV̄(s′) and V = Q̃(s, a ~ π) − charged.

        `tried` is `pair(states, the policy's actions)`. Returns each member's Q of those, after
        which `q.input_slope` refers to them.
        """
        targets = paid + batch.discounts * self.target(batch.next_states)
        weights = self._counts[rows].T[..., None]
        self._descend(self.q, number, weights * (self.q(batch.pairs) - targets))
        values = self.q(tried)
        cautious = self.cautious(values).reshape(-1, len(rows), values.shape[-1]).mean(axis=0)
        self._descend(self.v, number, self.v(batch.states) - (cautious - charged))
        self.target.parameters += self.settings.tau * (self.v.parameters - self.target.parameters)
        return values

    def cautious(self, values: np.ndarray) -> np.ndarray:
        """Q̃: the members' mean, less their spread."""
        mean = values.sum(axis=0) / len(values)
        variance = np.square(values - mean).sum(axis=0) / len(values)
        return mean - self.settings.pessimism * np.sqrt(np.maximum(variance, 1e-6))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """What a checkpoint keeps. They are the block's own, so writing into them restores it."""
        return {
            f"{name}.q": self.q.parameters,
            f"{name}.q.moments": self.q.moments,
            f"{name}.v": self.v.parameters,
            f"{name}.v.moments": self.v.moments,
            f"{name}.target": self.target.parameters,
        }

    def _descend(self, network: Ensemble, number: int, errors: np.ndarray) -> None:
        if errors.shape[-1] > 1:
            # The sum of the outputs is what the actor follows, so its error counts too.
            errors = errors + errors.sum(axis=-1, keepdims=True)
        network.backward(errors * (2 / errors.shape[1]))
        if number % _SMOOTH_EVERY == 0:
            network.add_smoothness(self.settings.lipschitz, _SMOOTHNESS * _SMOOTH_EVERY)
        network.step(number, self.settings.learning_rate * remaining(number, self._steps))


def remaining(number: int, steps: int) -> float:
    """The share of the budget left before step `number`."""
    return 1 - (number - 1) / steps


def pair(states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Critic rows for (N, …) states and (draws, N, …) encoded actions, one draw after the other."""
    rows = np.empty((*actions.shape[:2], states.shape[1] + actions.shape[2]), np.float32)
    rows[..., : states.shape[1]], rows[..., states.shape[1] :] = states, actions
    return rows.reshape(-1, rows.shape[-1])


def check_values(values: np.ndarray, problem: Problem, gamma: float) -> None:
    limit = _RUNAWAY * max(float(np.abs(problem.rewards).max()), 1) / (1 - gamma)
    if not np.abs(values).mean() <= limit:
        raise Diverged


class Diverged(OnlookerError):
    """Values have left the range that the rewards allow."""
