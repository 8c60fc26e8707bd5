"""What the batched tasks share: stepping, the time limit and resets."""

import copy
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from ....errors import OnlookerError
from ..base import Step

_NO_STAGE = mujoco.mjtStage.mjSTAGE_NONE.value
POSITION_STAGE = mujoco.mjtStage.mjSTAGE_POS.value

Outcome = tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]  # rewards, terminated, info


class BatchedEnvs:
    """A family of tasks adds `observe`, `advance` and `scatter`."""

    persistent = False  # whether each simulation keeps an MjData of its own

    def __init__(
        self, env: Any, count: int, limit: int, seed: np.random.SeedSequence, threads: int
    ) -> None:
        self.count = count
        self.env = env
        self.batch = Batch(lean_model(env.model), count, min(threads, count), self.persistent)
        self.qpos, self.qvel, self.ctrl = map(self.batch.bind, ("qpos", "qvel", "ctrl"))
        self._first_state = self.batch.state[0].copy()
        self.rng = np.random.default_rng(seed)
        self.never = np.zeros(count, bool)
        self._limit = limit
        # The step at which each episode reaches the limit, and a step before which none does.
        self._clock, self._ends_at, self._first_end = 0, np.zeros(count, np.int64), 0

    def reset(self) -> np.ndarray:
        self._restart(np.arange(self.count))
        return self.observe()

    def step(self, actions: np.ndarray) -> Step:
        self.ctrl[:] = actions
        try:
            rewards, terminated, info = self.advance(np.add.reduce(actions * actions, 1))
        except SimulationError as error:
            raise OnlookerError(f"The simulation failed: {error}") from error
        self._clock += 1
        truncated, ended = self.never, terminated
        if self._clock >= self._first_end:
            truncated = self._ends_at <= self._clock
            ended, self._first_end = terminated | truncated, int(self._ends_at.min())
        next_obs = obs = self.observe()
        if len(ids := ended.nonzero()[0]):
            self._restart(ids)
            obs = self.observe()
        return Step(next_obs, rewards, terminated, truncated, info, obs)

    def close(self) -> None:
        self.env.close()

    def observe(self) -> np.ndarray:
        raise NotImplementedError

    def advance(self, effort: np.ndarray) -> Outcome:
        """Simulate one step of the task; `effort` is ‖a‖²."""
        raise NotImplementedError

    def scatter(self, ids: np.ndarray) -> None:
        """Draw the start states of these simulations."""
        raise NotImplementedError

    def shake(self, ids: np.ndarray, normal_velocities: bool = False) -> None:
        """The usual start: the model's own, with noise of the task's `reset_noise_scale`."""
        env, noise = self.env, self.env._reset_noise_scale
        self.qpos[ids] = env.init_qpos + self.rng.uniform(-noise, noise, (len(ids), env.model.nq))
        draw, low = (self.rng.normal, 0) if normal_velocities else (self.rng.uniform, -noise)
        self.qvel[ids] = env.init_qvel + draw(low, noise, (len(ids), env.model.nv))

    def _restart(self, ids: np.ndarray) -> None:
        self._ends_at[ids] = self._clock + self._limit
        if self.persistent:
            self.batch.reset(ids, stage=_NO_STAGE)
        else:  # the row is all there is of a simulation, and a call would wake every thread
            self.batch.state[ids] = self._first_state
        self.scatter(ids)


def inside(values: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    return (bounds[0] < values) & (values < bounds[1])


def lean_model(model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy without the bookkeeping that one small body does not need. Its steps are the same."""
    lean = copy.copy(model)
    bits = mujoco.mjtDisableBit
    lean.opt.disableflags |= bits.mjDSBL_ISLAND.value | bits.mjDSBL_SENSOR.value
    if not (lean.geom_contype[:, None] & lean.geom_conaffinity).any() and not lean.npair:
        lean.opt.disableflags |= bits.mjDSBL_CONTACT.value
    return lean
