"""Reacher's recovered reward over the fingertip's offset from the target."""

from typing import Any

import numpy as np

from ...demos.demos import Demos
from ...features.rbf import OFFSET
from ..models.reward import Reward
from .intervals import significant

_AXIS = np.linspace(-0.2, 0.2, 41)
_BACKGROUNDS = 16


def heat_map(demos: Demos, reward: Reward) -> dict[str, Any] | None:
    """At zero action, averaged over late states. None for other tasks or unknown features."""
    is_reacher = demos.task == "Reacher-v5" and demos.observations.shape[1] == OFFSET.stop
    if not is_reacher or (reward.feature_names and reward.feature_source != "rbf"):
        return None
    offsets = np.stack(np.meshgrid(_AXIS, _AXIS), axis=-1).reshape(-1, 2)
    late = demos.observations[demos.stage == demos.stage[-1]]
    backgrounds = late[np.linspace(0, len(late) - 1, _BACKGROUNDS).astype(int)]
    states = np.repeat(backgrounds, len(offsets), axis=0)
    states[:, OFFSET] = np.tile(offsets, (_BACKGROUNDS, 1))
    values = reward(states, np.zeros((len(states), 2)), states, np.zeros(len(states), bool))
    return {
        "x": _AXIS.round(3).tolist(),
        "y": _AXIS.round(3).tolist(),
        "values": significant(values.reshape(-1, len(_AXIS), len(_AXIS)).mean(axis=0)),
        "x_label": "fingertip − target, x (m)",
        "y_label": "fingertip − target, y (m)",
    }
