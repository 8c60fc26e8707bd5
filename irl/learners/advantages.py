"""Discounted sums along consecutive steps."""

import numpy as np

from ..accel.kernels import kernel
from ..models.normalizer import Normalizer

_REWARD_LIMIT = 10.0


@kernel
def discount_backwards(values: np.ndarray, continues: np.ndarray, factor: float) -> np.ndarray:
    """x_t = values_t + factor · continues_t · x_{t+1}, for each column of an (N, k) array."""
    sums = values.copy()
    for row in range(len(values) - 2, -1, -1):
        if continues[row]:
            for column in range(values.shape[1]):
                sums[row, column] += factor * sums[row + 1, column]
    return sums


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
    errors = rewards + gamma * np.where(terminated[:, None], 0, next_values) - values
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
    """Divides rewards by the running spread of the discounted return, if it is `active`."""

    def __init__(self, n_envs: int, gamma: float, active: bool) -> None:
        self.spread = Normalizer.identity(1)
        self._open_returns = np.zeros(n_envs)
        self._gamma, self._active = gamma, active

    def observe(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        """The rows of one rollout."""
        shape = len(self._open_returns), -1
        by_env = rewards.reshape(shape).astype(np.float64)
        returns = running_returns(by_env, ended.reshape(shape), self._open_returns, self._gamma)
        self.spread = self.spread.updated(returns.reshape(-1, 1))

    def __call__(self, rewards: np.ndarray) -> np.ndarray:
        if self._active:
            rewards = np.clip(rewards * self.spread.scale, -_REWARD_LIMIT, _REWARD_LIMIT)
        return rewards.astype(np.float32)
