"""Maximum-likelihood cloning, one stage after another, each fit starting from the last."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...demos.demos import Demos
from ..accel.likelihood import categorical_slopes, censoring, gaussian_slopes
from ..models.normalizer import Normalizer
from ..models.policy import Policy

# Exactly repeated actions would otherwise drive the standard deviation to zero.
_LEAST_LOG_STD = -5.0
_STEPS_PER_ROUND = (40, 256)
_RATE_CUTS = 4


class Examples(NamedTuple):
    inputs: np.ndarray
    targets: np.ndarray
    censored: np.ndarray


class Cloner:
    """One network, with one scaling of observations and actions for all the `demos`."""

    def __init__(
        self,
        demos: Demos,
        seed: int,
        hidden: Sequence[int] = (64, 64),
        batch_size: int = 256,
    ) -> None:
        self.rng = np.random.default_rng(seed)
        self.batch_size = batch_size
        self._scaled = Policy.create(demos.observation_space, demos.action_space, self.rng, hidden)
        fitted = Normalizer.fit(demos.observations, self._scaled.normalizer)
        self._scaled.normalizer = fitted.without_constants()
        self.network, self.choices = self._scaled.network, self._scaled.choices
        self.trainer = self.network.trainer(batch_size)
        if not self._scaled.discrete:
            actions = Normalizer.fit(demos.actions).without_constants()
            self._action_mean = actions.mean
            self._action_std = np.sqrt(actions.variance)

    def examples(self, demos: Demos) -> Examples:
        inputs = self._scaled.normalizer(demos.observations)
        if self._scaled.discrete:
            targets = self._scaled.targets(demos.actions)
        else:
            targets = ((demos.actions - self._action_mean) / self._action_std).astype(np.float32)
        return Examples(inputs, targets, censoring(demos))

    def policy(self) -> Policy:
        """The clone as it stands, in the demos' own action units."""
        policy = self._scaled.copy()
        if not policy.discrete:
            weight, bias = policy.network.layers[-1]
            weight *= self._action_std
            bias[:] = bias * self._action_std + self._action_mean
            policy.log_std[:] += np.log(self._action_std)
        return policy

    def fit(
        self, demos: Demos, rate: float = 3e-3, held_out: float = 0.1, max_rounds: int = 300
    ) -> float:
        """Train until held-out episodes stop gaining, keep the best weights and return their loss.

        A round is an epoch, within limits. The rate halves after two rounds with no gain.
        """
        examples = self.examples(demos)
        training, validation = split_by_episode(demos.episode, held_out, self.rng)
        checks = Examples(*(column[validation] for column in examples))
        batches = self.batches(training)
        steps = int(np.clip(len(training) / self.batch_size, *_STEPS_PER_ROUND))
        best, kept = self.loss(checks), self.network.parameters.copy()
        stalls = cuts = 0
        for _ in range(max_rounds):
            for _ in range(steps):
                self.step(examples, next(batches), rate)
            loss = self.loss(checks)
            stalls = 0 if loss < best - 1e-4 else stalls + 1
            if loss < best:
                best, kept = loss, self.network.parameters.copy()
            if stalls == 2:
                rate, stalls, cuts = rate / 2, 0, cuts + 1
                if cuts > _RATE_CUTS:
                    break
        self.network.parameters[:] = kept
        return best

    def batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        while True:
            yield from np.array_split(
                self.rng.permutation(rows), math.ceil(len(rows) / self.batch_size)
            )

    def step(self, examples: Examples, rows: np.ndarray, rate: float) -> None:
        outputs = self.trainer.forward(examples.inputs, rows)
        self._slopes(outputs, examples.targets[rows], examples.censored[rows])
        self.trainer.backward()
        self.trainer.step(rate)
        np.maximum(self.network.extra, _LEAST_LOG_STD, out=self.network.extra)

    def loss(self, examples: Examples) -> float:
        return self._slopes(self.network(examples.inputs), examples.targets, examples.censored)

    def _slopes(self, outputs: np.ndarray, targets: np.ndarray, censored: np.ndarray) -> float:
        if self._scaled.discrete:
            return categorical_slopes(outputs, targets, self._scaled.edges)
        log_std = self.network.extra
        return gaussian_slopes(outputs, targets, censored, log_std, self.trainer.extra_gradient)


def split_by_episode(
    episode: np.ndarray, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Training and held-out rows. With under five episodes, ten stretches stand in for them."""
    rows = np.arange(len(episode))
    if len(rows) == 1:
        return rows, rows
    groups = episode if len(np.unique(episode)) >= 5 else rows * 10 // len(rows)
    ids = rng.permutation(np.unique(groups))
    held = np.isin(groups, ids[: min(math.ceil(share * len(ids)), len(ids) - 1)])
    return rows[~held], rows[held]
