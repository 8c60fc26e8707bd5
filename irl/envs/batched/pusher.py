"""Pusher-v5."""

from typing import Any

import numpy as np

from .base import POSITION_STAGE, BatchedEnvs, Outcome

_ARM_JOINTS = 7
_CORNERS, _LEAST_DISTANCE = ((-0.3, -0.2), (0.0, 0.2)), 0.17  # of the object's start, from the goal


class Pusher(BatchedEnvs):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._places = [self.batch.body(name).xpos for name in ("tips_arm", "object", "goal")]

    def observe(self) -> np.ndarray:
        arm = self.qpos[:, :_ARM_JOINTS], self.qvel[:, :_ARM_JOINTS]
        return np.concatenate([*arm, *self._places], axis=1)

    def advance(self, effort: np.ndarray) -> Outcome:
        env, (tips, puck, goal) = self.env, self._places
        self.batch.step(nstep=env.frame_skip)
        near = np.sqrt(np.square(puck - tips).sum(axis=1)) * -env._reward_near_weight
        distance = np.sqrt(np.square(puck - goal).sum(axis=1)) * -env._reward_dist_weight
        control = effort * -env._reward_control_weight
        info = {"reward_dist": distance, "reward_ctrl": control, "reward_near": near}
        return distance + control + near, self.never, info

    def scatter(self, ids: np.ndarray) -> None:
        starts = np.zeros((len(ids), 2))
        while (close := np.hypot(*starts.T) <= _LEAST_DISTANCE).any():
            starts[close] = self.rng.uniform(*_CORNERS, (close.sum(), 2))
        self.qpos[ids] = self.env.init_qpos
        self.qpos[ids, -4:-2], self.qpos[ids, -2:] = starts, 0
        push = self.rng.uniform(-0.005, 0.005, (len(ids), self.env.model.nv))
        self.qvel[ids] = self.env.init_qvel + push
        self.qvel[ids, -4:] = 0
        self.batch.forward(ids, stage=POSITION_STAGE)
