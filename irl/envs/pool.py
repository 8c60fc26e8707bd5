"""EnvPool's tasks, named as envpool:ID."""

import warnings
from typing import Any

from gymnasium.vector import VectorEnv

from ...errors import require

PREFIX = "envpool:"


def is_pool(envs: Any) -> bool:
    return any(cls.__name__ == "EnvPoolMixin" for cls in type(envs).__mro__)


def make_pool(task_id: str, count: int, seed: int, **arguments: Any) -> VectorEnv:
    envpool = require("envpool", "envpool")
    if task_id not in envpool.list_all_envs():
        raise ValueError("EnvPool has no such task; envpool.list_all_envs() names its own")
    with warnings.catch_warnings():  # of its own spaces, about which a user can do nothing
        warnings.filterwarnings("ignore", ".*precision lowered by casting")
        pool = envpool.make(task_id, "gymnasium", num_envs=count, seed=seed, **arguments)
        for name in ("observation_space", "action_space"):  # which are made on first use
            getattr(pool, name, None)
    return pool
