"""Demonstrations of states alone. Their `actions` have no columns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import OnlookerError
from .demos import Demos
from .spaces import action_shape

_PROBE_STEPS = 64


def need_actions(demos: Demos, subject: str) -> None:
    if not demos.has_actions:
        raise OnlookerError(
            f"{subject} needs actions, and these demos hold states alone. If their file has "
            """actions, name them: --set 'columns={"action": "NAME"}'. If not, use --task with """
            "--method gail, airl, maxent or density."
        )


def check_unread(compute: Callable[[Demos], Any], demos: Demos, subject: str) -> None:
    """Where the demos lack actions, `compute` must give the same whatever those were."""
    if not demos.has_actions:
        sample = demos.select(slice(_PROBE_STEPS))
        if not np.allclose(*(compute(with_any_actions(sample, seed)) for seed in (1, 2))):
            need_actions(demos, subject)


def with_any_actions(demos: Demos, seed: int = 0) -> Demos:
    """With random actions in place of unknown ones, for what is known not to read them."""
    if demos.has_actions:
        return demos
    space, rng = demos.action_space, np.random.default_rng(seed)
    space.seed(seed)
    pool = np.reshape(
        [space.sample() for _ in range(_PROBE_STEPS)], (_PROBE_STEPS, *action_shape(space))
    )
    kind = np.float32 if isinstance(space, spaces.Box) else np.int64
    return replace(demos, actions=pool.astype(kind)[rng.integers(len(pool), size=demos.steps)])
