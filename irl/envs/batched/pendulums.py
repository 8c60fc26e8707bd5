"""InvertedPendulum-v5 and InvertedDoublePendulum-v5."""

from typing import Any

import numpy as np

from .base import BatchedEnvs, Outcome


class InvertedPendulum(BatchedEnvs):
    def observe(self) -> np.ndarray:
        return np.concatenate((self.qpos, self.qvel), axis=1)

    def advance(self, effort: np.ndarray) -> Outcome:
        self.batch.step(nstep=self.env.frame_skip)
        upright = np.abs(self.qpos[:, 1]) <= 0.2
        rewards = upright.astype(float)
        return rewards, ~upright, {"reward_survive": rewards}

    def scatter(self, ids: np.ndarray) -> None:
        self.shake(ids)


class InvertedDoublePendulum(BatchedEnvs):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._tip = self.batch.bind("site_xpos")[:, 0]
        self._rail_force = self.batch.bind("qfrc_constraint")[:, :1]

    def observe(self) -> np.ndarray:
        cart, angles = self.qpos[:, :1], self.qpos[:, 1:]
        parts = cart, np.sin(angles), np.cos(angles), self.qvel, self._rail_force
        obs = np.concatenate(parts, axis=1)
        obs[:, 5:] = np.minimum(np.maximum(obs[:, 5:], -10), 10)
        return obs

    def advance(self, effort: np.ndarray) -> Outcome:
        self.batch.step(nstep=self.env.frame_skip)
        x, _, height = self._tip.T
        upright = height > 1
        alive = self.env._healthy_reward * upright
        distance = -0.01 * x**2 - (height - 2) ** 2
        velocity = np.square(self.qvel[:, 1:3]) @ (-1e-3, -5e-3)
        info = {"reward_survive": alive, "distance_penalty": distance, "velocity_penalty": velocity}
        return alive + distance + velocity, ~upright, info

    def scatter(self, ids: np.ndarray) -> None:
        self.shake(ids, normal_velocities=True)
        self.batch.forward(ids)
