"""A critic block: V, its slowly following target, and an ensemble for the advantage A = Q − V.

An action's effect is tiny beside the spread of the values, so a network for all of Q would miss it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...demos.demos import Demos
from ...errors import OnlookerError
from ..models.ensemble import Ensemble
from ..models.policy import Policy
from ..settings import check_discount, check_layers, check_positive, check_range
from .actors import Actions
from .counted import is_tabular
from .problem import Problem

_ADVANTAGE_SCALE = 0.1  # of the values' spread
_SMOOTHNESS = 0.02
# The penalty costs a backward pass, so it is taken this many times less often and more strongly.
_SMOOTH_EVERY = 4
# No true value exceeds the largest reward paid for ever. One that is this many times more diverged.
_RUNAWAY = 3.0


@dataclass(frozen=True, kw_only=True)
class CriticSettings:
    gamma: float | None = None  # 0.99 if the data has terminating steps, and 0.96 if not
    n_steps: int | None = None  # logged rewards in a critic's target; likewise 20 or 3
    learning_rate: float = 2e-3  # it falls linearly to zero, as the actor's does
    batch_size: int = 256
    net_arch: tuple[int, ...] = (64, 64)  # of the critics, and of the policy
    n_critics: int = 2
    tau: float = 0.02  # the share of V that its target takes over at each step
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

    def problem(self, demos: Demos, seed: int) -> Problem:
        # A fall comes long after its cause. Where nothing falls, a short horizon has less noise.
        gamma, n_steps = (0.99, 20) if demos.terminated.any() else (0.96, 3)
        if is_tabular(demos):
            gamma, n_steps = 0.99, 1
        gamma = gamma if self.gamma is None else self.gamma
        return Problem.of(demos, self.held_out, seed, gamma, self.n_steps or n_steps)


class Batch(NamedTuple):
    """Stretches of n steps, as critics see them."""

    states: np.ndarray
    pairs: np.ndarray  # each state beside its logged action
    rewards: np.ndarray  # (N, 1)
    next_states: np.ndarray
    discounts: np.ndarray  # (N, 1) γⁿ, or 0 after a terminating step

    @classmethod
    def of(cls, problem: Problem, clone: Policy, actions: Actions) -> "Batch":
        demos = problem.demos
        rewards, last, discounts = problem.looking_ahead()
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
    """Each A weights each of the `rows` by how often its own bootstrap sample drew it."""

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
        self.advantage = Ensemble(
            members, (data.pairs.shape[1], *later), rng, scale * _ADVANTAGE_SCALE
        )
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
        """One step towards V + A = paid + γⁿV̄(s′), and V = that + Ã(s, π) − A(s, a) − charged.

        `tried` is `pair(states, the policy's actions)`. Returns each member's A of those, after
        which `advantage.input_slope` refers to them.
        """
        targets = paid + batch.discounts * self.target(batch.next_states)
        weights = self._counts[rows].T[..., None]
        surprises = targets - self.v(batch.states)
        logged = self.advantage(batch.pairs)
        usual = logged.sum(axis=0) / len(logged)
        self._descend(self.advantage, number, weights * (logged - surprises))
        values = self.advantage(tried)
        cautious = self.cautious(values).reshape(-1, len(rows), values.shape[-1]).mean(axis=0)
        self._descend(self.v, number, usual - cautious + charged - surprises)
        self.target.parameters += self.settings.tau * (self.v.parameters - self.target.parameters)
        return values

    def cautious(self, values: np.ndarray) -> np.ndarray:
        """Ã: the members' mean, less their spread."""
        mean = values.sum(axis=0) / len(values)
        variance = np.square(values - mean).sum(axis=0) / len(values)
        return mean - self.settings.pessimism * np.sqrt(np.maximum(variance, 1e-6))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """What a checkpoint keeps. They are the block's own, so writing into them restores it."""
        return {
            f"{name}.advantage": self.advantage.parameters,
            f"{name}.advantage.moments": self.advantage.moments,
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


def check_values(values: np.ndarray, problem: Problem) -> None:
    limit = _RUNAWAY * max(float(np.abs(problem.rewards).max()), 1) / (1 - problem.gamma)
    if not np.abs(values).mean() <= limit:
        raise Diverged


class Diverged(OnlookerError):
    """Values have left the range that the rewards allow."""
