"""Reading a stack of wrappers, single or vector."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

_ADDED_BY_MAKE = (OrderEnforcing, PassiveEnvChecker, TimeLimit)


def layers(env: gym.Env | VectorEnv) -> list[Any]:
    """From the outermost wrapper to the environment itself."""
    stack: list[Any] = [env]
    while isinstance(stack[-1], gym.Wrapper | VectorWrapper):
        stack.append(stack[-1].env)
    return stack


def own_layers(env: gym.Env | VectorEnv) -> list[Any]:
    """Without the wrappers that `gymnasium.make` adds, which change no step but the last."""
    return [layer for layer in layers(env) if type(layer) not in _ADDED_BY_MAKE]


def is_bare(env: gym.Env) -> bool:
    return len(own_layers(env)) == 1
