"""Atari games as agents usually see them, named as atari:Game."""

import inspect
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TimeLimit

from ...errors import require, unknown

PREFIX = "atari:"
_MOST_FRAMES = 108_000  # half an hour of play


def make_atari(game: str, /, stack_size: int = 4, **arguments: Any) -> gym.Env:
    """Other `arguments` are those of AtariPreprocessing or of the emulator."""
    ale = require("ale_py", "atari")
    require("cv2", "atari")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    games = {spec.name for spec in gym.registry.values() if spec.namespace == "ALE"}
    if (name := game.removeprefix("ALE/").removesuffix("-v5")) not in games:
        raise unknown("Atari game", game, games)
    known = inspect.signature(AtariPreprocessing).parameters
    preprocessing = {key: arguments.pop(key) for key in list(arguments) if key in known}
    env = gym.make(f"ALE/{name}-v5", frameskip=1, disable_env_checker=True, **arguments)
    frames = AtariPreprocessing(env, **preprocessing)
    stacked = FrameStackObservation(frames, stack_size) if stack_size > 1 else frames
    return TimeLimit(stacked, _MOST_FRAMES // frames.frame_skip)
