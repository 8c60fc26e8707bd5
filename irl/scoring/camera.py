"""An environment that draws its frames in a process of its own.

OpenGL aborts the process where it finds no display, and its backend is fixed once MuJoCo has been
imported. In a child, a crash becomes an error, and one backend can be tried after the other.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from typing import IO, Any

import cloudpickle
import gymnasium as gym
import mujoco
import numpy as np

from ...demos.spaces import clip_actions, flatten
from ...errors import OnlookerError
from ..envs.task import Task
from ..envs.vector import env_actions

_FALLBACK_FPS = 30


class Camera:
    """One episode of `task`. Each `send` of actions is followed by a `receive` of their outcome."""

    observations: np.ndarray  # flat, shape (1, width)
    frame: np.ndarray  # the last one drawn, shape (height, width, 3)

    def __init__(self, task: Task, env: gym.Env, seed: int, backend: str | None) -> None:
        self.fps: float = env.metadata.get("render_fps") or _FALLBACK_FPS
        self.steps = 0
        self.ended = False
        self._name = task.name
        request = _packed(task, seed)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=_child_variables(backend),
        )
        self._write(request)

    def send(self, actions: np.ndarray, draw: bool) -> None:
        self.steps += 1
        self._write(pickle.dumps((actions, draw)))

    def receive(self) -> None:
        assert self._child.stdout is not None
        try:
            self.observations, self.ended, frame = pickle.load(self._child.stdout)
        except (EOFError, pickle.UnpicklingError):
            cause = last_words(self._log, self._child.wait())
            if not self.steps:
                raise _CannotDraw(cause) from None
            raise OnlookerError(
                f"The task {self._name} failed at step {self.steps} of the video: {cause}. "
                "Fix the environment, or drop --video."
            ) from None
        if frame is not None:
            self.frame = frame

    def __enter__(self) -> "Camera":
        return self

    def __exit__(self, *exception: object) -> None:
        # The child closes its environment when its input ends.
        try:
            self._child.communicate(timeout=5)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        self._log.close()

    def _write(self, message: bytes) -> None:
        assert self._child.stdin is not None
        with suppress(OSError):  # `receive` reports the child's death
            self._child.stdin.write(message)
            self._child.stdin.flush()


class _CannotDraw(Exception):
    """A child ended before its first frame."""


def open_cameras(task: Task, count: int, seed: int, stack: ExitStack) -> list[Camera]:
    """`count` cameras at the same start, with their first frames drawn. `stack` closes them."""
    with task.make() as env:
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise OnlookerError(
                f"The task {task.name} cannot render. "
                "Give it the render mode rgb_array, or drop --video."
            )
        uses_mujoco = isinstance(getattr(env.unwrapped, "model", None), mujoco.MjModel)
        # What a vector environment runs cannot be seen, but MuJoCo's tasks offer depth images.
        uses_mujoco |= "depth_array" in env.metadata["render_modes"]
        for backend in _backends() if uses_mujoco else [None]:
            with ExitStack() as attempt:
                cameras = [
                    attempt.enter_context(Camera(task, env, seed, backend)) for _ in range(count)
                ]
                try:
                    for camera in cameras:
                        camera.receive()
                except _CannotDraw as error:
                    cause = str(error)
                    continue
                stack.push(attempt.pop_all())
                return cameras
    raise _cannot_draw(task.name, cause, uses_mujoco)


def last_words(log: IO[bytes], status: int) -> str:
    """Why a child process failed, in one line."""
    log.seek(0)
    lines = log.read().decode(errors="replace").strip().splitlines()
    if status < 0 or not lines:
        return f"it crashed with status {status}"
    return lines[-1].strip().rstrip(".")


def _packed(task: Task, seed: int) -> bytes:
    try:
        return cloudpickle.dumps((task, seed))
    except Exception as error:
        raise OnlookerError(
            f"A video is drawn in another process, and {task.name} cannot be sent there ({error}). "
            "Define its factory in a module, or drop --video."
        ) from error


def _backends() -> list[str | None]:
    """The values of MUJOCO_GL to try, the fastest first. None leaves the variable as it is."""
    if os.environ.get("MUJOCO_GL") or sys.platform != "linux":
        return [None]
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return ["glfw", "egl", "osmesa"] if has_display else ["egl", "osmesa"]


def _child_variables(backend: str | None) -> dict[str, str]:
    # pygame draws frames without a screen or a sound card.
    variables = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", **os.environ}
    variables["PYTHONPATH"] = os.pathsep.join(entry or "." for entry in sys.path)
    if backend:
        variables["MUJOCO_GL"] = backend
        variables.pop("PYOPENGL_PLATFORM", None)
    return variables


def _cannot_draw(name: str, cause: str, uses_mujoco: bool) -> OnlookerError:
    if "pygame" in cause:
        return OnlookerError(
            f"Rendering {name} needs the package pygame. "
            "In Onlooker's checkout, run: pip install '.[video]'"
        )
    if not uses_mujoco:
        remedy = "Fix its render method, or drop --video."
    elif chosen := os.environ.get("MUJOCO_GL"):
        remedy = f"Unset MUJOCO_GL={chosen}, or install that backend (Debian: libosmesa6, libegl1)."
    else:
        remedy = "MuJoCo needs a display, EGL or OSMesa. On Debian, run: apt install libosmesa6"
    return OnlookerError(f"Cannot render {name}: {cause}. {remedy}")


def _serve() -> None:
    """The child: answers the reset and each step with (observations, ended, frame or None)."""
    # What the environment prints must not mix with the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        _play(sys.stdin.buffer, answers)
    except Exception as error:
        print(f"\n{type(error).__name__}:", *str(error).split(), file=sys.stderr, flush=True)
        # Left at once, since half-made OpenGL contexts complain on exit and would bury the cause.
        os._exit(1)


def _play(requests: IO[bytes], answers: IO[bytes]) -> None:
    task, seed = pickle.load(requests)
    env = task.make(render_mode="rgb_array")
    space = task.action_space
    observation, ended, draw = env.reset(seed=seed)[0], False, True
    while True:
        obs = flatten(task.observation_space, observation).astype(np.float32)
        pickle.dump((obs, ended, _drawn(env) if draw or ended else None), answers)
        answers.flush()
        try:
            actions, draw = pickle.load(requests)
        except EOFError:
            return env.close()
        shaped = env_actions(space, clip_actions(space, actions))
        observation, _, terminated, truncated, _ = env.step(shaped[0])
        ended = bool(terminated or truncated)


def _drawn(env: gym.Env) -> np.ndarray:
    frame: Any = env.render()
    if np.ndim(frame) != 3 or np.shape(frame)[2] not in (3, 4):
        raise ValueError(f"render gave shape {np.shape(frame)}, not (height, width, 3)")
    return np.asarray(frame)[..., :3].astype(np.uint8)
