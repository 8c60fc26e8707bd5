"""Whether an expert takes distinct actions in the same state, which a Gaussian would average."""

import numpy as np
from gymnasium import spaces

from ...demos.demos import Demos
from ...demos.layout import Layout
from ...demos.spaces import clip_actions
from ..models.action_units import ActionUnits
from ..models.normalizer import Normalizer
from ..models.policy import Policy
from .endings import thinned

_ANCHORS = 512  # states whose neighbourhoods are examined
_NEIGHBOURS = 8, 24  # the fewest and the most, each from another episode
_NEAR = 0.25  # standard deviations, in the mean over the observations
_LEAST_SHARE = 0.25  # of the neighbours, for a mode
_APART = 6.0  # standard deviations within the modes, between their means
_LARGE = 0.5  # standard deviations of all actions, likewise
_MISSED = 0.15  # the clone's mean error, over that distance
_MIXED = 0.75  # the most steps that may share the mode of the nearest state's
_REPEATED = 5  # neighbourhoods


def has_several_modes(demos: Demos, clone: Policy) -> bool:
    """Nearby states' actions fall into two tight groups, and the state does not say which."""
    is_plain = Layout.of(demos.observation_space).is_plain
    if not (is_plain and isinstance(demos.action_space, spaces.Box)):
        return False
    sample = demos.select(thinned(np.arange(demos.steps), 4 * demos.observations.shape[1]))
    states = Normalizer.fit(sample.observations).without_constants()(sample.observations)
    space, scale = sample.action_space, ActionUnits.of(sample.action_space).scale
    scale = scale * ((sample.actions / scale).std(axis=0).max() or 1)
    actions = sample.actions / scale
    errors = sample.transitions().actions - clip_actions(space, clone.act(sample.observations))
    errors = errors / scale
    sizes = np.square(states).sum(axis=1)
    anchors = np.random.default_rng(0).permutation(len(states))[:_ANCHORS]
    found = 0
    for anchor in anchors:
        distances = sizes - 2 * states @ states[anchor] + sizes[anchor]
        near = np.flatnonzero(distances < _NEAR**2 * states.shape[1])
        near = near[np.argsort(distances[near], kind="stable")]
        near = near[
            np.sort(np.unique(sample.episode[near], return_index=True)[1])[: _NEIGHBOURS[1]]
        ]
        found += len(near) >= _NEIGHBOURS[0] and _is_split(
            states[near], actions[near], errors[near]
        )
    return found >= _REPEATED


def _is_split(states: np.ndarray, actions: np.ndarray, errors: np.ndarray) -> bool:
    centred = actions - actions.mean(axis=0)
    axis = np.linalg.svd(centred, full_matrices=False)[2][0]
    along = centred @ axis
    ordered = np.sort(along)
    upper = along > ordered[np.diff(ordered).argmax()]
    if min(upper.sum(), (~upper).sum()) < _LEAST_SHARE * len(upper):
        return False
    gap = along[upper].mean() - along[~upper].mean()
    if gap < max(_LARGE, _APART * max(along[upper].std(), along[~upper].std())):
        return False
    if np.abs(errors @ axis).mean() < _MISSED * gap:  # the clone has found a sharp boundary
        return False
    distances = np.square(states[:, None] - states).sum(axis=2) + np.diag([np.inf] * len(states))
    nearest = distances <= distances.min(axis=1, keepdims=True)  # states may repeat exactly
    return bool((upper[:, None] == upper)[nearest].mean() <= _MIXED)
