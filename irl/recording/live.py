"""Recording steps that someone else's training loop takes."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from ...demos.demos import Demos
from ...demos.files import PathLike
from ...demos.folders import OutputFolder, claim
from ...demos.spaces import ACTION_SPACES, action_shape, space_to_json
from ...demos.store import writing_stage
from ...errors import OnlookerError
from ...features import GENERIC, TASK_FEATURES, feature_map
from ..envs.info import numbers_in, stack_numbers
from ..envs.vec_steps import Outcome, copied_rows

log = logging.getLogger(__name__)


class LiveRecording:
    """Steps of `n_envs` environments, kept until `end_stage` writes them.

    After `close`, `open` continues the same folder.
    """

    def __init__(
        self,
        out: PathLike,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        n_envs: int,
        spec: EnvSpec | None,
        learner: str | None,
        features: Any,
        force: bool,
        settings: Mapping[str, Any],
    ) -> None:
        space_to_json(observation_space)
        if not isinstance(action_space, ACTION_SPACES):
            raise OnlookerError(
                f"Actions {action_space} cannot be recorded. Wrap the task so that they are Box, "
                "Discrete or MultiDiscrete."
            )
        self.observation_space, self.action_space = observation_space, action_space
        self.n_envs = n_envs
        self.clipped = False
        self._out, self._force = out, force
        self._task, self._learner = spec.id if spec else None, learner
        self._features_asked = features is not None
        chosen = TASK_FEATURES.get(self._task or "") if features is None else features
        self._features = None if chosen in (None, GENERIC) else feature_map(chosen)
        self._settings = {"task": self._task, "learner": learner, **settings}
        self._notes = [
            f"The wrapper {wrapper.name} lies beneath the recorder, so the data is not raw."
            for wrapper in (spec.additional_wrappers if spec else ())
            if wrapper.name.startswith(("Normalize", "Transform"))
        ]
        for note in self._notes:
            log.warning(note)
        self._steps: list[dict[str, np.ndarray]] = []
        self._infos: list[list[dict[str, Any]]] = []
        self._episodes = np.arange(n_envs) - n_envs
        self._stages = self._written = 0
        self._stack = ExitStack()
        self._folder: OutputFolder | None = None
        self._was_opened = False

    @property
    def pending(self) -> int:
        """The steps since the last stage."""
        return len(self._steps) * self.n_envs

    def open(self) -> None:
        if self._folder is None:
            again = self._was_opened
            self._folder = self._stack.enter_context(
                claim(
                    self._out,
                    "demos",
                    self._settings,
                    force=self._force and not again,
                    resume=again,
                )
            )
            self._folder.begin()
            self._was_opened = True

    def restart(self, observations: Any) -> None:
        """Every environment was reset. Episodes under way stay unfinished."""
        self._observations = copied_rows(self.observation_space, observations)
        self._episodes = self._episodes + self.n_envs

    def is_at(self, observations: Any) -> bool:
        rows = copied_rows(self.observation_space, observations)
        return self._episodes[0] >= 0 and np.array_equal(self._observations, rows)

    def add(
        self, actions: Any, outcome: Outcome, rewards: Any, infos: Sequence[Mapping[str, Any]]
    ) -> None:
        """One step of each environment."""
        kind = np.float32 if isinstance(self.action_space, spaces.Box) else np.int64
        step = {
            "observations": self._observations,
            "actions": np.array(actions, kind).reshape(
                self.n_envs, *action_shape(self.action_space)
            ),
            "next_observations": outcome.reached,
            "rewards": np.array(rewards, np.float64).reshape(self.n_envs),
            "terminated": outcome.terminated,
            "truncated": outcome.truncated,
            "episode": self._episodes,
        }
        self._steps.append(step)
        if self._features:
            self._infos.append([numbers_in(info) for info in infos])
            if not self._written and len(self._steps) == 1:
                self._try_features()
        self._observations = outcome.following
        self._episodes = self._episodes + self.n_envs * (outcome.terminated | outcome.truncated)

    def end_stage(self) -> None:
        if not self._steps:
            return
        assert self._folder is not None
        try:
            demos = self._demos()
        finally:
            # A stage that is refused must not be refused again at exit.
            self._steps, self._infos = [], []
        with writing_stage(self._folder.path, self._stages, demos):
            pass
        self._stages += 1
        self._written += demos.steps

    def close(self) -> None:
        """Write the last, partial stage and release the folder."""
        if self._folder is None:
            return
        with self._stack:
            try:
                self.end_stage()
                result = {"task": self._task, "steps": self._written, "stages": self._stages}
                self._folder.finish(result)
            finally:
                self._folder = None

    def _try_features(self) -> None:
        """A task's own features may not fit once the user has wrapped it."""
        try:
            self._demos()
        except OnlookerError as error:
            if self._features_asked:
                self._steps, self._infos = [], []
                raise
            log.warning("Recording without the task's features. %s", error)
            self._features = None

    def _demos(self) -> Demos:
        def by_env(name: str) -> np.ndarray:
            stacked = np.stack([step[name] for step in self._steps], axis=1)
            return stacked.reshape(-1, *stacked.shape[2:])

        columns: dict[str, Any] = {name: by_env(name) for name in self._steps[0]}
        demos = Demos(
            **columns,
            has_next=np.ones(self.pending, bool),
            stage=np.zeros(self.pending, np.int64),
            observation_space=self.observation_space,
            action_space=self.action_space,
            task=self._task,
            learner=self._learner,
            clipped=self.clipped,
            notes=tuple(self._notes),
        )
        if self._features is None:
            return demos
        info = stack_numbers([step[env] for env in range(self.n_envs) for step in self._infos])
        names, values = self._features(demos.transitions()._replace(info=info))
        return replace(demos, features=values, feature_names=names, feature_map=self._features.name)
