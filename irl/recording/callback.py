"""Recording inside a Stable-Baselines3 script."""

import logging
import weakref
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from ...demos.files import PathLike
from ...demos.spaces import clip_actions
from ...errors import OnlookerError
from ..learners.base import STAGE_STEPS
from ..settings import check_count
from .live import LiveRecording
from .surroundings import Surroundings
from .tap import Tap

log = logging.getLogger(__name__)


class RecordingCallback(BaseCallback):
    """Writes what an algorithm experiences to `out`: `model.learn(n, RecordingCallback(out))`.

    Observations and rewards are those beneath any VecNormalize, VecFrameStack or VecTransposeImage.
    A stage is the whole number of updates nearest to `stage_steps`. An on-policy algorithm's
    actions are kept as sampled, unless `clipped`. `features` is a name or function, by default the
    task's own.
    """

    def __init__(
        self,
        out: PathLike,
        *,
        stage_steps: int = STAGE_STEPS,
        clipped: bool = False,
        features: str | Callable | None = None,
        force: bool = False,
    ) -> None:
        super().__init__()
        self._out, self._clipped, self._features, self._force = out, clipped, features, force
        self._stage_steps = check_count("stage_steps", stage_steps)
        self._recording: LiveRecording | None = None
        self._tap: Tap | None = None

    def close(self) -> None:
        """Write the last stage now. The end of `learn`, or else of the process, does this too."""
        if self._tap:
            self._tap.remove()
            self._tap = None
        if self._recording:
            self._recording.close()

    def _on_training_start(self) -> None:
        self.close()
        tap = Tap(self.model)
        if self._recording is None:
            self._recording = self._start(tap)
            # `learn` does not tell its callbacks of an exception or Ctrl-C.
            weakref.finalize(self, self._recording.close)
        elif tap.envs.num_envs != self._recording.n_envs:
            raise OnlookerError("The number of environments changed. Use a new RecordingCallback.")
        self._recording.open()
        self._tap = tap.attach()

    def _start(self, tap: Tap) -> LiveRecording:
        envs, on_policy = tap.envs, isinstance(self.model, OnPolicyAlgorithm)
        if isinstance(self.model, OnPolicyAlgorithm):
            update = self.model.n_steps * envs.num_envs
            self._stage_steps = max(round(self._stage_steps / update), 1) * update
        surroundings = Surroundings.of_vec(envs)
        if tap.beneath:
            surroundings = surroundings._replace(wrappers=(*tap.beneath, *surroundings.wrappers))
        if "VecRewardWrapper" in tap.beneath:
            origin = replace(surroundings.origin, true_reward="VecRewardWrapper")
            surroundings = surroundings._replace(origin=origin)
        recording = LiveRecording(
            self._out,
            envs.observation_space,
            envs.action_space,
            n_envs=envs.num_envs,
            surroundings=surroundings,
            learner=f"sb3-{type(self.model).__name__.lower()}",
            features=self._features,
            force=self._force,
            settings={"stage_steps": self._stage_steps, "seed": self.model.seed},
        )
        if tap.frames > 1:
            recording.note(f"The learner saw {tap.frames} stacked frames. These are single ones.")
        as_sampled = on_policy and not (self._clipped or self.model.policy.squash_output)
        recording.clipped = isinstance(envs.action_space, spaces.Box) and not as_sampled
        return recording

    def _on_step(self) -> bool:
        assert self._recording is not None and self._tap is not None
        recording = self._recording
        # ARS calls this several times a step.
        if step := self._tap.take():
            if step.is_first or not recording.is_at(step.observations):
                recording.restart(step.observations)
            actions = self._as_sampled(step.actions)
            recording.add(actions, step.outcome, step.rewards, step.infos, step.has_next)
        return True

    def _as_sampled(self, executed: np.ndarray) -> np.ndarray:
        assert self._recording is not None
        space = self._recording.action_space
        if self._recording.clipped or not isinstance(space, spaces.Box):
            return executed
        executed = executed.reshape(len(executed), -1)
        sampled = np.reshape(self.locals.get("actions", ()), (len(executed), -1))
        if sampled.shape == executed.shape and (clip_actions(space, sampled) == executed).all():
            return sampled
        self._recording.clipped = True  # a wrapper changed them on their way
        return executed

    def _on_rollout_end(self) -> None:
        assert self._recording is not None
        if self._recording.pending >= self._stage_steps:
            self._recording.end_stage()

    def _on_training_end(self) -> None:
        if self._tap and not self._tap.has_stepped:
            log.warning("Nothing was recorded: the model took no step in its own environments.")
        self.close()
