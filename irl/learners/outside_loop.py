"""One call of a library's `learn`, paused whenever it steps its environments.

In slices, its schedules would reach zero in each slice. So it runs in a thread, which takes turns
with the caller: the task, the objective and Ctrl-C all stay in the caller's thread.
"""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from ..envs.rollout import Rollout
from ..models.sb3_inputs import Inputs


class _Stopped(BaseException):
    """Unwinds `learn`, past any `except Exception` in it."""


class Relay:
    def __init__(self) -> None:
        self._to_thread: SimpleQueue[Any] = SimpleQueue()
        self._to_caller: SimpleQueue[Any] = SimpleQueue()
        self._thread: threading.Thread | None = None

    @property
    def has_started(self) -> bool:
        return self._thread is not None

    def start(self, work: Callable[[], object]) -> Any:
        """Run `work` until it calls `pause`, and return what it passed; None if it has ended."""

        def run() -> None:
            try:
                work()
                self._to_caller.put(None)
            except BaseException as error:
                self._to_caller.put(error)

        self._thread = threading.Thread(target=run, name="onlooker-learn", daemon=True)
        self._thread.start()
        return self._wait()

    def resume(self, answer: Any) -> Any:
        self._to_thread.put(answer)
        return self._wait()

    def pause(self, question: Any) -> Any:
        """Called by `work`."""
        self._to_caller.put(question)
        if (answer := self._to_thread.get()) is _Stopped:
            raise _Stopped
        return answer

    def close(self) -> None:
        """End `work` at its next pause."""
        if self._thread:
            self._to_thread.put(_Stopped)
            self._thread.join()

    def _wait(self) -> Any:
        if isinstance(message := self._to_caller.get(), BaseException):
            raise message
        return message


class Answer(NamedTuple):
    step: Rollout  # one row an environment
    rewards: np.ndarray  # the objective's
    observations: np.ndarray  # the rows to act on next


class RelayedEnvs(VecEnv):
    """What the algorithm sees of the task: observations, endings and the objective's rewards."""

    def __init__(self, count: int, inputs: Inputs, actions: spaces.Space, relay: Relay) -> None:
        super().__init__(count, inputs.space, actions)
        self.inputs, self._relay = inputs, relay
        self.rows = np.zeros((count, len(inputs.blank)), np.float32)
        self.starts = np.ones(count, bool)

    def reset(self) -> Any:
        """The runner has already reset each environment whose episode ended."""
        return self._observations(self.rows)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.array(actions)

    def step_wait(self) -> Any:
        step, rewards, self.rows = self._relay.pause(self._actions)
        self.starts = step.ended
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for env in np.flatnonzero(self.starts):
            last = self._observations(step.transitions.next_observations[[env]])
            infos[env] = {
                "terminal_observation": _first(last),
                "TimeLimit.truncated": not step.transitions.terminated[env],
            }
        return self.reset(), rewards.astype(np.float32), self.starts.copy(), infos

    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name != "render_mode":
            raise AttributeError(f"An algorithm cannot reach the task's {attr_name}")
        return [None] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError(f"An algorithm cannot reach the task's {attr_name}")

    def env_method(self, method_name: str, *arguments: Any, **keywords: Any) -> list[Any]:
        raise AttributeError(f"An algorithm cannot reach the task's {method_name}")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def _observations(self, rows: np.ndarray) -> Any:
        return self.inputs(rows, None, self.starts)[0]


def _first(batch: Any) -> Any:
    return {key: part[0] for key, part in batch.items()} if isinstance(batch, dict) else batch[0]
