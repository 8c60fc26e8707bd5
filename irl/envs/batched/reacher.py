"""Reacher-v5."""

from typing import Any

import numpy as np

from .base import POSITION_STAGE, BatchedEnvs, Outcome


class Reacher(BatchedEnvs):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._fingertip = self.batch.body("fingertip").xpos
        self._target = self.batch.body("target").xpos

    def observe(self) -> np.ndarray:
        angles, offset = self.qpos[:, :2], self._fingertip[:, :2] - self._target[:, :2]
        parts = np.cos(angles), np.sin(angles), self.qpos[:, 2:], self.qvel[:, :2], offset
        return np.concatenate(parts, axis=1)

    def advance(self, effort: np.ndarray) -> Outcome:
        self.batch.step(nstep=self.env.frame_skip)
        distance = np.sqrt(np.square(self._fingertip - self._target).sum(axis=1))
        near = distance * -self.env._reward_dist_weight
        control = effort * -self.env._reward_control_weight
        return near + control, self.never, {"reward_dist": near, "reward_ctrl": control}

    def scatter(self, ids: np.ndarray) -> None:
        count, model = len(ids), self.env.model
        qpos = self.env.init_qpos + self.rng.uniform(-0.1, 0.1, (count, model.nq))
        qvel = self.env.init_qvel + self.rng.uniform(-0.005, 0.005, (count, model.nv))
        # Uniform on the disc, which Gymnasium reaches by rejection.
        radius = 0.2 * np.sqrt(self.rng.random(count))
        angle = self.rng.uniform(0, 2 * np.pi, count)
        qpos[:, -2], qpos[:, -1], qvel[:, -2:] = radius * np.cos(angle), radius * np.sin(angle), 0
        self.qpos[ids], self.qvel[ids] = qpos, qvel
        self.batch.forward(ids, stage=POSITION_STAGE)
