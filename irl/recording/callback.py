"""Recording inside a Stable-Baselines3 script."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from ...demos.files import PathLike
from ...errors import OnlookerError
from ..envs.vec_steps import outcome
from ..learners.base import STAGE_STEPS
from ..settings import check_count
from .live import LiveRecording


class RecordingCallback(BaseCallback):
    """Writes what an algorithm experiences to `out`: `model.learn(n, RecordingCallback(out))`.

    Observations and rewards are those beneath any VecNormalize. A stage is the whole number of
    updates nearest to `stage_steps`. An on-policy algorithm's actions are kept as sampled, unless
    `clipped`. `features` is a name or function, by default the task's own.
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
        self._tap: _Tap | None = None

    def close(self) -> None:
        """Write the last stage now. The end of `learn`, or else of the process, does this too."""
        if self._tap:
            self._tap.remove()
            self._tap = None
        if self._recording:
            self._recording.close()

    def _on_training_start(self) -> None:
        normalizer = self.model.get_vec_normalize_env()
        envs = normalizer.venv if normalizer else self.training_env
        self.close()
        if self._recording is None:
            self._recording = self._start(envs)
            # `learn` does not tell its callbacks of an exception or Ctrl-C.
            weakref.finalize(self, self._recording.close)
        elif envs.num_envs != self._recording.n_envs:
            raise OnlookerError("The number of environments changed. Use a new RecordingCallback.")
        self._recording.open()
        first = normalizer.get_original_obs() if normalizer else self.model._last_obs
        if not self._recording.is_at(first):
            self._recording.restart(first)
        self._tap = _Tap(envs)

    def _start(self, envs: VecEnv) -> LiveRecording:
        squashed = self.model.policy.squash_output
        if isinstance(self.model, OnPolicyAlgorithm):
            update = self.model.n_steps * envs.num_envs
            self._stage_steps = max(round(self._stage_steps / update), 1) * update
            self._actions = "clipped_actions" if self._clipped or squashed else "actions"
            clipped = self._actions == "clipped_actions"
        else:
            self._actions, clipped = "actions", True
        recording = LiveRecording(
            self._out,
            envs.observation_space,
            envs.action_space,
            n_envs=envs.num_envs,
            spec=envs.get_attr("spec", 0)[0] if envs.has_attr("spec") else None,
            learner=f"sb3-{type(self.model).__name__.lower()}",
            features=self._features,
            force=self._force,
            settings={"stage_steps": self._stage_steps, "seed": self.model.seed},
        )
        recording.clipped = clipped and isinstance(envs.action_space, spaces.Box)
        return recording

    def _on_step(self) -> bool:
        assert self._recording is not None and self._tap is not None
        self._recording.add(self.locals[self._actions], *self._tap.latest)
        return True

    def _on_rollout_end(self) -> None:
        assert self._recording is not None
        if self._recording.pending >= self._stage_steps:
            self._recording.end_stage()

    def _on_training_end(self) -> None:
        self.close()


class _Tap:
    """Copies each step of `envs` before VecNormalize clips its final observations for good.

    It shadows a method because one more wrapper would break EvalCallback, which needs the
    training and evaluation environments to be wrapped alike.
    """

    def __init__(self, envs: VecEnv) -> None:
        self._envs = envs
        self._shadowed = vars(envs).get("step_wait")
        self._step_wait = envs.step_wait
        vars(envs)["step_wait"] = self

    def __call__(self) -> Any:
        observations, rewards, dones, infos = result = self._step_wait()
        step = outcome(self._envs.observation_space, observations, dones, infos)
        self.latest = step, np.array(rewards), infos
        return result

    def remove(self) -> None:
        # With two recorders on one model, the taps do not come off in the order they went on.
        if vars(self._envs).get("step_wait") is self:
            del vars(self._envs)["step_wait"]
            if self._shadowed:
                vars(self._envs)["step_wait"] = self._shadowed
