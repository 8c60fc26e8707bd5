"""Listening to a Stable-Baselines3 VecEnv beneath the wrappers that prepare a model's inputs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from stable_baselines3.common.vec_env import (
    VecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)

from ..envs.vec_steps import Outcome, copied_rows, outcome
from ..interop.sb3_live import TRANSPARENT_WRAPPERS

_PREPARING = VecFrameStack, VecNormalize, VecTransposeImage


class TappedStep(NamedTuple):
    observations: np.ndarray
    actions: np.ndarray  # as executed
    outcome: Outcome
    rewards: np.ndarray
    infos: Sequence[dict[str, Any]]
    has_next: np.ndarray
    is_first: bool  # after a reset of all the environments


class Tap:
    """Copies each step of `envs` before a wrapper above changes it for good.

    It shadows their methods because one more wrapper would break EvalCallback, which needs the
    training and evaluation environments to be wrapped alike.
    """

    def __init__(self, model: Any) -> None:
        chain = list(_wrappers(model.get_env()))
        depth = max((i + 1 for i, e in enumerate(chain) if isinstance(e, _PREPARING)), default=0)
        above = chain[:depth]
        self.envs: VecEnv = above[-1].venv if above else model.get_env()
        names = [type(each).__name__ for each in chain[depth:]]
        # The wrappers beneath that may change a step.
        self.beneath = [name for name in names if name not in TRANSPARENT_WRAPPERS]
        stacks = [each.stacked_obs.n_stack for each in above if isinstance(each, VecFrameStack)]
        self.frames = int(np.prod(stacks))
        self.has_stepped = self._was_reset = False
        self._latest: TappedStep | None = None
        self._shadowed: dict[str, Any] = {}
        current = model._last_obs
        for wrapper in above:
            current = _before(wrapper, current)
        # None where a wrapper of the user's own hides them. The first step is then left out.
        self._rows = None if current is None else copied_rows(self.envs.observation_space, current)

    def attach(self) -> Self:
        names = ("reset", "step_async", "step_wait")
        self._inner = {name: getattr(self.envs, name) for name in names}
        self._shadowed = {name: vars(self.envs).get(name) for name in names}
        vars(self.envs).update({name: getattr(self, name) for name in names})
        return self

    def remove(self) -> None:
        for name, shadowed in self._shadowed.items():
            # With two recorders on one model, taps do not come off in the order they went on.
            if vars(self.envs).get(name) == getattr(self, name):
                del vars(self.envs)[name]
                vars(self.envs).update({name: shadowed} if shadowed else {})

    def take(self) -> TappedStep | None:
        """The latest step, once."""
        step, self._latest = self._latest, None
        return step

    def reset(self) -> Any:
        observations = self._inner["reset"]()
        self._rows = copied_rows(self.envs.observation_space, observations)
        self._was_reset = True
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.array(actions)
        self._inner["step_async"](actions)

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = result = self._inner["step_wait"]()
        space, dones = self.envs.observation_space, np.asarray(dones, bool)
        # A VecEnv of the user's own may not say where an episode's last step led.
        lost = dones & ["terminal_observation" not in info for info in infos]
        told = infos
        if lost.any():
            rows = copied_rows(space, observations)[:, None]
            told = [{"terminal_observation": row, **i} for row, i in zip(rows, infos, strict=True)]
        step = outcome(space, observations, dones, told)
        if self._rows is not None:
            parts = self._rows, self._actions, step, np.array(rewards), infos, ~lost
            self._latest = TappedStep(*parts, self._was_reset)
        self._rows, self._was_reset, self.has_stepped = step.restarted, False, True
        return result


def _wrappers(envs: VecEnv) -> Iterator[VecEnvWrapper]:
    while isinstance(envs, VecEnvWrapper):
        yield envs
        envs = envs.venv


def _before(wrapper: VecEnvWrapper, observations: Any) -> Any:
    """What `wrapper` made these observations of, or None if that is not known."""
    if isinstance(wrapper, VecNormalize):
        return wrapper.get_original_obs()
    if observations is None or type(wrapper).__name__ in TRANSPARENT_WRAPPERS:
        return observations
    if not isinstance(wrapper, _PREPARING):
        return None
    inner: Any = wrapper.venv.observation_space

    def undo(key: Any, values: np.ndarray) -> np.ndarray:
        shape = (inner if key is None else inner[key]).shape
        if isinstance(wrapper, VecFrameStack):
            return values[:, -shape[0] :, ...][..., -shape[-1] :]
        return values if values.shape[1:] == shape else values.transpose(0, 2, 3, 1)

    if isinstance(observations, dict):
        return {key: undo(key, values) for key, values in observations.items()}
    return undo(None, observations)
