"""Recording steps that someone else's training loop takes."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...demos.demos import Demos
from ...demos.files import PathLike
from ...demos.folders import OutputFolder, claim
from ...demos.spaces import ACTION_SPACES, action_shape, space_to_json
from ...demos.store import writing_stage
from ...errors import OnlookerError
from ...features import GENERIC, TASK_FEATURES, feature_map
from ..envs.info import numbers_in, stack_numbers
from ..envs.vec_steps import Outcome, copied_rows
from .surroundings import Surroundings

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
        surroundings: Surroundings,
        learner: str | None,
        features: Any,
        force: bool,
        settings: Mapping[str, Any],
    ) -> None:
        space_to_json(observation_space)
        if not isinstance(action_space, ACTION_SPACES):
            raise OnlookerError(
                f"Actions {action_space} cannot be recorded. Wrap the task so that they are Box, "
                "Discrete, MultiDiscrete or MultiBinary."
            )
        self.observation_space, self.action_space = observation_space, action_space
        self.n_envs = n_envs
        self.clipped = False
        # The last stage may be written after the script has changed its working folder.
        self._out, self._force = Path(out).absolute(), force
        self._origin, self._learner = surroundings.origin, learner
        self._features_asked = features is not None
        chosen = TASK_FEATURES.get(self._origin.task or "") if features is None else features
        self._features = None if chosen in (None, GENERIC) else feature_map(chosen)
        self._settings = {"task": self._origin.task, "learner": learner, **settings}
        self._notes: list[str] = []
        for name in surroundings.wrappers:
            self.note(
                f"The wrapper {name} lies beneath the recorder, so the data is not raw. Give later "
                "commands a task with that wrapper, as a module:function that makes one."
            )
        if self._features:
            for warning in self._features.warnings(self._origin.env_kwargs, None):
                self.note(warning)
        self._steps: list[dict[str, np.ndarray]] = []
        self._infos: list[list[dict[str, Any]]] = []
        self._episodes = np.arange(n_envs) - n_envs
        self._stages = self._written = 0
        self._stack = ExitStack()
        self._folder: OutputFolder | None = None

    @property
    def pending(self) -> int:
        """The steps since the last stage."""
        return len(self._steps) * self.n_envs

    def note(self, text: str) -> None:
        """Warn once, and keep the warning with the data."""
        if text not in self._notes:
            self._notes.append(text)
            log.warning(text)

    def open(self) -> None:
        if self._folder is None:
            again = self._stages > 0
            claimed = claim(
                self._out, "demos", self._settings, force=self._force and not again, resume=again
            )
            self._folder = self._stack.enter_context(claimed)
            self._folder.begin()

    def restart(self, observations: Any) -> None:
        """Every environment was reset. Episodes under way stay unfinished."""
        self._observations = copied_rows(self.observation_space, observations)
        self._episodes = self._episodes + self.n_envs

    def is_at(self, rows: np.ndarray) -> bool:
        return self._episodes[0] >= 0 and np.array_equal(self._observations, rows)

    def add(
        self,
        actions: Any,
        outcome: Outcome,
        rewards: Any,
        infos: Sequence[Mapping[str, Any]],
        has_next: Any = True,
    ) -> None:
        """One step of each environment."""
        kind = np.float32 if isinstance(self.action_space, spaces.Box) else np.int64
        known = np.full(self.n_envs, has_next)
        step = {
            "observations": self._observations,
            "actions": np.array(actions, kind).reshape(
                self.n_envs, *action_shape(self.action_space)
            ),
            "next_observations": np.where(
                known[:, None], outcome.next_observations, self._observations
            ),
            "has_next": known,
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
        self._observations = outcome.restarted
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
        self._folder.keep()
        self._stages += 1
        self._written += demos.steps

    def close(self) -> None:
        """Write the last, partial stage and release the folder."""
        if self._folder is None:
            return
        with self._stack:
            try:
                self.end_stage()
                if self._stages:
                    counts = {"steps": self._written, "stages": self._stages}
                    self._folder.finish({"task": self._origin.task, **counts})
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
            stage=np.zeros(self.pending, np.int64),
            observation_space=self.observation_space,
            action_space=self.action_space,
            **asdict(self._origin),
            learner=self._learner,
            clipped=self.clipped,
            notes=tuple(self._notes),
        )
        if self._features is None:
            return demos
        info = stack_numbers([step[env] for env in range(self.n_envs) for step in self._infos])
        names, values = self._features(demos.transitions()._replace(info=info))
        return replace(demos, features=values, feature_names=names, feature_map=self._features.name)
