"""Discounted sums along consecutive steps."""

import numpy as np

from ..accel.kernels import discount_backwards, kernel
from ..models.normalizer import Normalizer

_REWARD_LIMIT = 10.0
# In standard deviations of the reward. Before any episode has ended, a smaller constant may be a
# bonus for staying alive.
_LARGE_OFFSET, _LARGE_BEFORE_AN_END = 10, 100


def generalized_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    continues: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """GAE (Schulman et al., 2016) for (N, k) rewards and values.

    Only termination zeroes the next value. After a time limit, or wherever the next row does not
    continue the episode, the sum stops and the next value stands in for the rest.
    """
    errors = (gamma * next_values).astype(np.result_type(rewards, next_values, 1.0), copy=False)
    errors[terminated] = 0
    errors += rewards
    errors -= values
    return discount_backwards(errors, continues, gamma * gae_lambda)


@kernel
def running_returns(
    rewards: np.ndarray, ended: np.ndarray, carried: np.ndarray, gamma: float
) -> np.ndarray:
    """R_t = γ R_{t−1} + r_t along each row of (envs, T) arrays, from and into `carried`."""
    returns = np.empty(rewards.shape)
    for env in range(rewards.shape[0]):
        for step in range(rewards.shape[1]):
            returns[env, step] = gamma * carried[env] + rewards[env, step]
            carried[env] = 0.0 if ended[env, step] else returns[env, step]
    return returns


class ReturnScale:
    """Divides rewards by the running standard deviation of the discounted return, if `active`.

    A large constant c in the rewards would drown the rest. Where the first rollout shows one and
    no termination, c is taken off each reward, and cγ / (1 − γ) more off a terminating step's.
    That lowers all values alike, so the best policy stays. It needs `terminated` in both methods.
    """

    def __init__(self, n_envs: int, gamma: float, active: bool) -> None:
        self.statistics = Normalizer.identity(1)
        self._offset = 0.0
        self._open_returns = np.zeros(n_envs)
        self._gamma, self._active = gamma, active

    def observe(
        self, rewards: np.ndarray, ended: np.ndarray, terminated: np.ndarray | None = None
    ) -> None:
        """The rows of one rollout."""
        if not self.statistics.count and self._gamma < 1 and terminated is not None:
            mean, std = rewards.mean(dtype=float), rewards.std(dtype=float)
            large = abs(mean) > std * (_LARGE_OFFSET if ended.any() else _LARGE_BEFORE_AN_END)
            if large and rewards.min() < rewards.max() and not terminated.any():
                self._offset = float(mean)
        shape = len(self._open_returns), -1
        by_env = self._centered(rewards, terminated).reshape(shape).astype(np.float64)
        returns = running_returns(by_env, ended.reshape(shape), self._open_returns, self._gamma)
        self.statistics = self.statistics.updated(returns.reshape(-1, 1))

    def __call__(self, rewards: np.ndarray, terminated: np.ndarray | None = None) -> np.ndarray:
        if self._active:
            rewards = self._centered(rewards, terminated) * self.statistics.scale
            rewards = np.clip(rewards, -_REWARD_LIMIT, _REWARD_LIMIT)
        return rewards.astype(np.float32)

    def state(self) -> dict[str, np.ndarray]:
        return {**self.statistics.arrays("returns"), "returns.offset": np.array([self._offset])}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.statistics = Normalizer.from_arrays(state, "returns")
        self._offset = state.get("returns.offset", np.zeros(1)).item()

    def _centered(self, rewards: np.ndarray, terminated: np.ndarray | None) -> np.ndarray:
        if not self._offset or terminated is None:
            return rewards
        return rewards - self._offset * np.where(terminated, 1 / (1 - self._gamma), 1)
