"""How far apart two rewards are on the steps of some demos.

EPIC (Gleave et al., 2021) is the Pearson distance √((1 − ρ) / 2) between the canonical rewards
R(s, a, s′) + γ ψ(s′) − ψ(s), where ψ(s) = E R(s, A, S′) for A and S′ drawn apart from s.

STARC (Skalse et al., 2024) is the distance between the TD errors R + γ V(s′) − V(s), each scaled to
length 1. V is the value of the demos' policy. The advantages are their GAE sums.

Shaping by a potential Φ moves ψ by −Φ. V is linear in features among which are the ψ of both
rewards, so it moves by exactly −Φ too, and the TD errors stay as they were.
"""

from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Lt
from scipy.linalg import orth

from ...demos.demos import Demos
from ...demos.states import with_any_actions
from ...features import Transitions
from ..accel.kernels import discount_backwards
from ..settings import Count, Share, settings_class
from .agreement import segment_starts, segment_sums
from .logged_rewards import LoggedReward, sample_rows

_RESAMPLES = 1000
_ROUNDING = 1e-5  # of float32 rewards, as a share of their size
_LEAST_DIRECTION = 1e-3  # among the features of V, as a share of the largest
_STEPS_A_FEATURE = 20
_LINEAR = 64  # features of V. A wider observation is projected onto so many


@settings_class
class DistanceSettings:
    gamma: Annotated[float, Ge(0), Lt(1)] = 0.99  # of any shaping that is to be ignored
    gae_lambda: Share = 0.95  # of the advantages, and of the fit of V
    sample_steps: Count = 16_384  # for all measures but the segment correlation
    epic_samples: Count = 32  # of (A, S′), for each ψ(s)
    value_units: Count = 128  # random tanh features of V
    n_episodes: Count = 4  # on which the rewards disagree most


class Distances:
    """Between any two of the `rewards`, which are all of the same `demos`."""

    def __init__(
        self, demos: Demos, rewards: list[LoggedReward], settings: DistanceSettings, seed: int
    ) -> None:
        self.demos, self.settings, self._rng = demos, settings, np.random.default_rng(seed)
        rows = sample_rows(demos, settings.sample_steps, seed)
        self._rows = rows[(demos.has_next | demos.terminated)[rows]]
        self.steps = steps = with_any_actions(demos.select(self._rows))
        self._continues = steps.continues & (np.diff(self._rows, append=0) == 1)
        self._discounts = settings.gamma * ~steps.terminated[:, None]
        both = np.vstack([np.asarray(steps.observations), np.asarray(steps.next_observations)])
        # Most next observations are those of the following row, and are computed once.
        count, joined = steps.steps, self._continues.copy()
        joined[:-1] &= (both[count:-1] == both[1:count]).all(axis=1)
        self._states = both[np.r_[np.ones(count, bool), ~joined]]
        self._next = np.where(joined, np.arange(count) + 1, count + np.cumsum(~joined) - 1)
        self._draws = self._rng.integers(count, size=(2, settings.epic_samples))
        self._basis = self._features()
        self._potentials = {reward: self._potential(reward) for reward in rewards}

    def __call__(self, first: LoggedReward, second: LoggedReward) -> dict[str, Any]:
        """Each measure with its interval, or None where a reward prefers nothing."""
        demos, episodes = self.demos, self.steps.episode
        everywhere = np.column_stack([first.values, second.values])
        rewards = everywhere[self._rows]
        potentials = np.column_stack([self._potentials[first], self._potentials[second]])
        size = np.abs(rewards).mean(axis=0) + np.abs(potentials).mean(axis=0)

        def cosine(values: np.ndarray, groups: np.ndarray, centred: bool = True) -> Any:
            return _cosine(values, groups, centred, _ROUNDING * size)

        td_errors = self._td_errors(rewards, potentials)
        found = {
            "segment_correlation": cosine(
                segment_sums(demos, everywhere), demos.episode[segment_starts(demos)]
            ),
            "advantage_correlation": cosine(self._gae(td_errors), episodes),
            "epic": cosine(self._canonical(rewards, potentials), episodes),
            "starc": cosine(td_errors, episodes, centred=False),
        }
        result: dict[str, Any] = {}
        for name, cosines in found.items():
            if cosines is not None and name in ("epic", "starc"):
                cosines = np.sqrt((1 - cosines) * (0.5 if name == "epic" else 2))
            has_interval = cosines is not None and len(cosines) > 1
            result[name] = None if cosines is None else float(cosines[0])
            result[f"{name}_interval"] = (
                np.percentile(cosines[1:], [2.5, 97.5]).tolist() if has_interval else None
            )
        return result

    def _potential(self, reward: LoggedReward) -> np.ndarray:
        """ψ of each state."""
        steps, states = self.steps, self._states
        logged, going_on = steps.transitions(), np.zeros(len(states), bool)
        total = np.zeros(len(states))
        for action, state in self._draws.T:
            actions, sampled, next_obs = (
                np.repeat(column[row : row + 1], len(states), axis=0)
                for column, row in (
                    (logged.actions, action),
                    (steps.actions, action),
                    (states, self._next[state]),
                )
            )
            total += reward(Transitions(states, actions, next_obs, going_on, {}), sampled)
        return total / self.settings.epic_samples

    def _shaping(self, potentials: np.ndarray) -> np.ndarray:
        """γ Φ(s′) − Φ(s) for each column. A terminal state has no potential."""
        return self._discounts * potentials[self._next] - potentials[: self.steps.steps]

    def _canonical(self, rewards: np.ndarray, potentials: np.ndarray) -> np.ndarray:
        """Up to a constant, which under shaping is the same as a reward for terminating."""
        canonical = rewards + self._shaping(potentials)
        for rows in (self.steps.terminated, ~self.steps.terminated):
            canonical[rows] -= canonical[rows].sum(axis=0) / max(rows.sum(), 1)
        return canonical

    def _td_errors(self, rewards: np.ndarray, potentials: np.ndarray) -> np.ndarray:
        """With V from LSTD(λ): the advantages are uncorrelated with its features."""
        # The invariance needs these features exactly, while the others may lose small directions.
        exact = np.column_stack([np.ones(len(potentials)), _standardized(potentials)])
        exact = orth(exact, rcond=_ROUNDING / 10)
        others = orth(self._basis - exact @ (exact.T @ self._basis), rcond=_LEAST_DIRECTION)
        features = np.hstack([exact, others])
        shaping, before = self._shaping(features), features[: self.steps.steps].T
        weights = np.linalg.lstsq(before @ self._gae(shaping), -before @ self._gae(rewards))[0]
        return rewards + shaping @ weights

    def _gae(self, td_errors: np.ndarray) -> np.ndarray:
        decay = self.settings.gamma * self.settings.gae_lambda
        return discount_backwards(td_errors, self._continues, decay)

    def _features(self) -> np.ndarray:
        """No more than the steps can fit."""
        inputs, rng = _standardized(self._states.astype(np.float32)), self._rng
        if inputs.shape[1] > _LINEAR:
            inputs = _standardized(inputs @ rng.standard_normal((inputs.shape[1], _LINEAR), "f"))
        weights = rng.standard_normal((inputs.shape[1], self.settings.value_units))
        hidden = np.tanh(
            inputs @ weights / np.sqrt(len(weights)) + rng.normal(size=weights.shape[1])
        )
        features = np.hstack([inputs, hidden])
        return features[:, : 1 + self.steps.steps // _STEPS_A_FEATURE]


def _standardized(columns: np.ndarray) -> np.ndarray:
    std = columns.std(axis=0)
    varies = std > _ROUNDING * np.abs(columns).max(axis=0)
    return (columns - columns.mean(axis=0)) * varies / np.where(varies, std, 1)


def _cosine(
    values: np.ndarray, groups: np.ndarray, centred: bool, least: np.ndarray
) -> np.ndarray | None:
    """Of the two columns, and then of bootstrap samples of the `groups`. Centred, it is Pearson's.

    None if a column is no larger than `least`, and so holds only rounding errors.
    """
    if len(values) < 3:
        return None
    values = values - values.mean(axis=0) * centred
    if (np.sqrt(np.square(values).mean(axis=0)) <= least).any():
        return None
    (x, y), index = values.T.astype(float), np.unique(groups, return_inverse=True)[1]
    sums = np.stack([np.bincount(index, each) for each in (x**0, x, y, x * x, y * y, x * y)])
    count, rng = sums.shape[1], np.random.default_rng(0)
    draws = (sums[:, rng.integers(count, size=count)] for _ in range(_RESAMPLES * (count > 2)))
    n, x, y, xx, yy, xy = np.array([each.sum(axis=1) for each in (sums, *draws)]).T
    if centred:
        xx, yy, xy = xx - x * x / n, yy - y * y / n, xy - x * y / n
    varies = (xx > 0) & (yy > 0)
    return (xy[varies] / np.sqrt(xx[varies] * yy[varies])).clip(-1, 1)
