"""Trajectory-ranked reward extrapolation (Brown, Goo, Nagarajan and Niekum, 2019).

For a worse snippet i and a better one j of equal length, minimise −ln sigmoid(Σ_j r − Σ_i r).
Better means a later stage, unless `ranking` says otherwise.

Departures: smaller networks and fewer of them; no control cost is subtracted; and since equal
lengths leave a constant open, the reward is shifted to be mostly positive as `lfl`'s is.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit

from ....demos.demos import Demos
from ....errors import OnlookerError
from ...accel.network import Network, Trainer
from ...models.network_reward import NetworkReward
from ...models.normalizer import Normalizer
from ...models.reward import RewardInputs
from ...runtime import Runtime, limit_threads, progress
from ...settings import check_positive, check_range
from ..base import Needs, Recovery
from ..stages import sample_of

_HELD_OUT_EVERY = 5  # episodes
_CHECKS = 1000
_LEAST_ACCURACY = 0.6
_AMPLE_STEPS, _MOST_DECAY_FACTOR = 327_680, 100


@dataclass(frozen=True, kw_only=True)
class TREX:
    needs: ClassVar[Needs] = Needs(stages=2, cuts_logs=True, features=True)
    makes_reward: ClassVar[bool] = True

    ranking: tuple[int, ...] = ()  # stages from worst to best; by default all, in order
    snippet_steps: int = 40  # at most; halved until every ranked stage has a snippet
    n_networks: int = 3
    units: int = 64  # in each of two ReLU layers
    learning_rate: float = 1e-3
    weight_decay: float = 0.01  # for a log of 327,680 steps; a shorter one gets more
    sparsity: float = 0.0  # times the size of each input's weights, to favour few inputs
    batch_size: int = 16  # pairs
    gradient_steps: int = 800
    state_only: bool = False  # without features, the reward does not see the action

    def __post_init__(self) -> None:
        check_positive(
            self, ["snippet_steps", "n_networks", "units", "learning_rate", "batch_size"]
        )
        check_positive(self, ["gradient_steps"])
        check_range(self, ["weight_decay", "sparsity"], 0)
        if len(self.ranking) == 1 or len(set(self.ranking)) < len(self.ranking):
            raise OnlookerError("ranking must list two or more stages, each once, worst first.")

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        inputs, rng = RewardInputs.of(demos), np.random.default_rng(runtime.seed)
        rows = NetworkReward.rows(inputs, demos.transitions(), demos.features, self.state_only)
        normalizer = Normalizer.fit(rows)
        rows = normalizer(rows)
        length, starts = self._snippets(demos)
        held = [demos.episode[each] % _HELD_OUT_EVERY == 0 for each in starts]
        can_check = all(mask.any() and not mask.all() for mask in held)
        training = [each[~mask] for each, mask in zip(starts, held, strict=True)]
        networks = []
        with limit_threads(1), progress("Fitting trex", self.n_networks) as advance:
            for _ in range(self.n_networks):
                networks.append(self._train(rows, training if can_check else starts, length, rng))
                advance(1)

        reward = NetworkReward(inputs, normalizer, networks, state_only=self.state_only)
        sample = sample_of(demos)
        unshifted = reward.values(sample.transitions(), sample.actions, sample.features)
        if demos.terminated.any():
            reward.shift = -float(np.percentile(unshifted, 1))
        accuracy, warnings = None, []
        if can_check:
            checks = [each[mask] for each, mask in zip(starts, held, strict=True)]
            pairs = rows[_pairs(checks, length, _CHECKS, rng)]
            paid = np.sum([network(pairs) for network in networks], axis=0)
            worse, better = paid.reshape(2, -1, length).sum(axis=2)
            accuracy = float(np.mean(better > worse))
            if accuracy < _LEAST_ACCURACY:
                warnings.append(
                    "This log shows no learning: the reward ranks held-out snippets little better "
                    "than chance. Do not trust it. Record an agent that is still improving."
                )
        return Recovery(
            reward=reward, summary={"held_out_accuracy": accuracy, "warnings": warnings}
        )

    def _snippets(self, demos: Demos) -> tuple[int, list[np.ndarray]]:
        """Their length and, for each stage from worst to best, the rows where one can start."""
        present = np.unique(demos.stage).tolist()
        if absent := set(self.ranking) - set(present):
            raise OnlookerError(
                f"ranking names stage {min(absent)}. Choose from {present[0]} to {present[-1]}."
            )
        breaks = np.flatnonzero(~demos.continues)
        room = breaks[np.searchsorted(breaks, np.arange(demos.steps))] - np.arange(demos.steps) + 1
        bounds = [np.searchsorted(demos.stage, [k, k + 1]) for k in self.ranking or present]
        length = self.snippet_steps
        while any(room[low:high].max() < length for low, high in bounds):
            length //= 2
        return length, [low + np.flatnonzero(room[low:high] >= length) for low, high in bounds]

    def _train(
        self, rows: np.ndarray, starts: list[np.ndarray], length: int, rng: np.random.Generator
    ) -> Network:
        network = Network((rows.shape[1], self.units, self.units, 1), "relu").initialize(rng, 0.01)
        trainer = Trainer(network, 2 * self.batch_size * length)
        # A short log has few episodes, and a network would learn to recognise each of them.
        decay = self.weight_decay * np.clip((_AMPLE_STEPS / len(rows)) ** 2, 1, _MOST_DECAY_FACTOR)
        for _ in range(self.gradient_steps):
            outputs = trainer.forward(rows, _pairs(starts, length, self.batch_size, rng))
            snippets = outputs.reshape(2, self.batch_size, length)
            snippets[:] = ranking_slopes(snippets.sum(axis=2))[:, :, None]
            trainer.backward()
            trainer.gradient += float(decay) * network.parameters
            if self.sparsity:
                first = network.layers[0][0]
                sizes = np.linalg.norm(first, axis=1, keepdims=True).clip(min=1e-6)
                trainer.gradient[: first.size] += (self.sparsity * first / sizes).ravel()
            trainer.step(self.learning_rate)
        return network


def ranking_slopes(sums: np.ndarray) -> np.ndarray:
    """The gradient of mean −ln sigmoid(better − worse) for `sums` = (worse, better)."""
    wrong = expit(sums[0] - sums[1]) / sums.shape[1]
    return np.stack([wrong, -wrong])


def _pairs(
    starts: list[np.ndarray], length: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The rows of `count` worse snippets, then those of `count` better ones."""
    one = rng.integers(len(starts), size=count)
    other = (one + rng.integers(1, len(starts), size=count)) % len(starts)
    ranks = np.concatenate([np.minimum(one, other), np.maximum(one, other)])
    draws = rng.random(len(ranks))
    first = [starts[k][int(draw * len(starts[k]))] for k, draw in zip(ranks, draws, strict=True)]
    return (np.array(first)[:, None] + np.arange(length)).ravel()
