"""An environment that draws its frames in a process of its own.

OpenGL aborts the process where it finds no display, and its backend is fixed once MuJoCo has been
imported. In a child, a crash becomes an error, and one backend can be tried after the other.
"""

import os
import sys
import tempfile
from contextlib import ExitStack
from typing import IO, Any

import cloudpickle
import gymnasium as gym
import mujoco
import numpy as np

from ...demos.spaces import clip_actions, flatten
from ...errors import OnlookerError, install_hint
from ..envs.task import Task
from ..envs.vector import env_actions
from ..processes import Channel, Child, Closed

_FALLBACK_FPS = 30


class Camera:
    """Episodes of `task`. Each `send` of actions is followed by a `receive` of their outcome.

    What is sent after an episode has ended starts the next. A `live` one draws in a window.
    """

    observations: np.ndarray  # flat, shape (1, width)
    frame: np.ndarray  # the last one drawn, shape (height, width, 3)

    def __init__(
        self, task: Task, env: gym.Env, seed: int, backend: str | None, live: bool
    ) -> None:
        self.fps: float = env.metadata.get("render_fps") or _FALLBACK_FPS
        self.steps = 0
        self.ended = False
        self._name, self._flag = task.name, _flag(live)
        request = _packed(task, self._flag), seed, live
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = Child(_serve, _child_variables(backend, live), self._log)
        self._child.send(request)

    def send(self, actions: np.ndarray | None, draw: bool) -> None:
        self.steps += 1
        self._child.send((actions, draw))

    def receive(self) -> None:
        try:
            self.observations, self.ended, frame = self._child.receive()
        except Closed:
            cause = last_words(self._log, self._child.process.wait())
            if not self.steps:
                raise _CannotDraw(cause) from None
            raise OnlookerError(
                f"The task {self._name} failed at step {self.steps} of the video: {cause}. "
                f"Fix the environment, or drop {self._flag}."
            ) from None
        if frame is not None:
            self.frame = frame

    def __enter__(self) -> "Camera":
        return self

    def __exit__(self, *exception: object) -> None:
        self._child.close()
        self._log.close()


class _CannotDraw(Exception):
    """A child ended before its first frame."""


def open_cameras(
    task: Task, count: int, seed: int, stack: ExitStack, live: bool = False
) -> list[Camera]:
    """`count` cameras at the same start, with their first frames drawn. `stack` closes them."""
    mode = "human" if live else "rgb_array"
    if live and sys.platform == "linux" and not _has_display():
        raise OnlookerError("--render needs a display, and there is none. Use --video FILE.")
    with task.make() as env:
        if mode not in env.metadata.get("render_modes", ()):
            raise OnlookerError(
                f"The task {task.name} cannot render. "
                f"Give it the render mode {mode}, or drop {_flag(live)}."
            )
        uses_mujoco = isinstance(getattr(env.unwrapped, "model", None), mujoco.MjModel)
        # What a vector environment runs cannot be seen, but MuJoCo's tasks offer depth images.
        uses_mujoco |= "depth_array" in env.metadata["render_modes"]
        for backend in _backends() if uses_mujoco and not live else [None]:
            with ExitStack() as attempt:
                cameras = [
                    attempt.enter_context(Camera(task, env, seed, backend, live))
                    for _ in range(count)
                ]
                try:
                    for camera in cameras:
                        camera.receive()
                except _CannotDraw as error:
                    cause = str(error)
                    continue
                stack.push(attempt.pop_all())
                return cameras
    raise _cannot_draw(task.name, cause, uses_mujoco and not live, _flag(live))


def last_words(log: IO[bytes], status: int) -> str:
    """Why a child process failed, in one line."""
    log.seek(0)
    lines = log.read().decode(errors="replace").strip().splitlines()
    if status < 0 or not lines:
        return f"it crashed with status {status}"
    return lines[-1].strip().rstrip(".")


def _packed(task: Task, flag: str) -> bytes:
    try:
        return cloudpickle.dumps(task)
    except Exception as error:
        raise OnlookerError(
            f"A video is drawn in another process, and {task.name} cannot be sent there ({error}). "
            f"Define its factory in a module, or drop {flag}."
        ) from error


def _backends() -> list[str | None]:
    """The values of MUJOCO_GL to try, the fastest first. None leaves the variable as it is."""
    if os.environ.get("MUJOCO_GL") or sys.platform != "linux":
        return [None]
    return ["glfw", "egl", "osmesa"] if _has_display() else ["egl", "osmesa"]


def _has_display() -> bool:
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _child_variables(backend: str | None, live: bool) -> dict[str, str]:
    # pygame draws frames without a screen or a sound card.
    unseen = {} if live else {"SDL_VIDEODRIVER": "dummy"}
    variables = {**unseen, "SDL_AUDIODRIVER": "dummy", **os.environ}
    if backend:
        variables["MUJOCO_GL"] = backend
        variables.pop("PYOPENGL_PLATFORM", None)
    return variables


def _cannot_draw(name: str, cause: str, uses_mujoco: bool, flag: str) -> OnlookerError:
    if "pygame" in cause:
        return OnlookerError(f"Rendering {name} needs the package pygame. {install_hint('video')}")
    if not uses_mujoco:
        remedy = f"Fix its render method, or drop {flag}."
    elif chosen := os.environ.get("MUJOCO_GL"):
        remedy = f"Unset MUJOCO_GL={chosen}, or install that backend (Debian: libosmesa6, libegl1)."
    else:
        remedy = "MuJoCo needs a display, EGL or OSMesa. On Debian, run: apt install libosmesa6"
    return OnlookerError(f"Cannot render {name}: {cause}. {remedy}")


def _flag(live: bool) -> str:
    return "--render" if live else "--video"


def _serve(channel: Channel) -> None:
    """The child: answers each reset and step with (observations, ended, frame or None)."""
    try:
        _play(channel)
    except Exception as error:
        print(f"\n{type(error).__name__}:", *str(error).split(), file=sys.stderr, flush=True)
        # Left at once, since half-made OpenGL contexts complain on exit and would bury the cause.
        os._exit(1)


def _play(channel: Channel) -> None:
    packed, seed, live = channel.receive()
    task = cloudpickle.loads(packed)
    env = task.make(render_mode="human" if live else "rgb_array")
    space = task.action_space
    observation, ended, draw = env.reset(seed=seed)[0], False, True
    while True:
        obs = flatten(task.observation_space, observation).astype(np.float32)
        channel.send((obs, ended, _drawn(env) if (draw or ended) and not live else None))
        try:
            actions, draw = channel.receive()
        except Closed:
            return env.close()
        if ended:
            observation, ended = env.reset()[0], False
            continue
        shaped = env_actions(space, clip_actions(space, actions))
        observation, _, terminated, truncated, _ = env.step(shaped[0])
        ended = bool(terminated or truncated)


def _drawn(env: gym.Env) -> np.ndarray:
    frame: Any = env.render()
    if np.ndim(frame) != 3 or np.shape(frame)[2] not in (3, 4):
        raise ValueError(f"render gave shape {np.shape(frame)}, not (height, width, 3)")
    return np.asarray(frame)[..., :3].astype(np.uint8)
