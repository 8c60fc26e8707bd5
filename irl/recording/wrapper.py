"""Recording inside any code that steps a Gymnasium environment."""

import weakref
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from ...demos.files import PathLike
from ...errors import OnlookerError
from ..envs.vec_steps import Outcome, copied_rows
from ..learners.base import STAGE_STEPS
from ..settings import check_count
from .live import LiveRecording
from .surroundings import Surroundings


class RecordingWrapper(gym.Wrapper):
    """Writes every step of `env` to `out`, in stages of `stage_steps`.

    Put it directly around the task, beneath wrappers that normalise. The last stage is written by
    `close`, or else when the process ends. `features` is a name or function, by default the
    task's own.
    """

    def __init__(
        self,
        env: gym.Env,
        out: PathLike,
        *,
        stage_steps: int = STAGE_STEPS,
        learner: str | None = None,
        features: str | Callable | None = None,
        force: bool = False,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise OnlookerError(
                f"RecordingWrapper takes one Gymnasium environment, not a {type(env).__name__}. "
                "Wrap one environment inside it, or use RecordingCallback."
            )
        super().__init__(env)
        self._stage_steps = check_count("stage_steps", stage_steps)
        self._surroundings = Surroundings.of(env)
        self._recording = LiveRecording(
            out,
            env.observation_space,
            env.action_space,
            n_envs=1,
            surroundings=self._surroundings,
            learner=learner,
            features=features,
            force=force,
            settings={"stage_steps": self._stage_steps},
        )
        self._recording.open()
        self._left_bounds = self._in_episode = False
        weakref.finalize(self, self._recording.close)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """That of the task alone, since a second recorder could not write the same folder."""
        return self.env.spec

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        self._recording.open()
        self._recording.restart(observation)
        self._in_episode = True
        return observation, info

    def step(self, action: Any) -> Any:
        given = np.array(action)
        observation, reward, terminated, truncated, info = result = self.env.step(action)
        self._recording.open()
        was_in_episode, self._in_episode = self._in_episode, not (terminated or truncated)
        if not was_in_episode:
            if not self._surroundings.resets_itself:
                self._recording.note("A step that began outside any episode is left out.")
            self._recording.restart(observation)
            return result
        if isinstance(space := self.env.action_space, spaces.Box) and not self._left_bounds:
            # Code that clips before it steps never shows us the sampled action.
            self._left_bounds = bool(((given < space.low) | (given > space.high)).any())
            self._recording.clipped = not self._left_bounds
        next_obs = copied_rows(self.observation_space, observation)
        flags = np.array([terminated, truncated], bool).reshape(2, 1)
        self._recording.add(given, Outcome(next_obs, flags[0], flags[1], next_obs), reward, [info])
        if self._recording.pending >= self._stage_steps:
            self._recording.end_stage()
        return result

    def close(self) -> None:
        try:
            self._recording.close()
        finally:
            super().close()
