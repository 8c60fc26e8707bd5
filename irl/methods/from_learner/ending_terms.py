"""The ways in which a learner's episodes terminate, from its earliest kind to its latest."""

import numpy as np

from ....demos.demos import Demos
from ...models.endings import Endings
from ..ending_kinds import boxes, kinds_of
from ..endings import thinned

_FEWEST = 10  # terminations of a kind
_LEAST_SHARE = 0.02  # of the episodes, with each stage counting alike
_LEAST_GAIN = 0.003  # in the variance of time, which is 1/12 for the whole log
_ONGOING = 8192  # states, with which the terminal ones are compared


def ending_kinds(stages: list[Demos], columns: list[int], most: int) -> Endings | None:
    """Boxes with the values 1, 2, …. The earliest kind is the rest, and has 0.

    Kinds are regions of terminal states that lie apart, or else the leaves of a tree that tells
    when in the log a termination happened.
    """
    counts = [stage.terminated.sum() for stage in stages]
    if sum(counts) < 4 * _FEWEST or most < 2 or not columns:
        return None
    rows = thinned(np.arange(sum(counts)), len(columns))
    ends = [stage.next_observations[stage.terminated][:, columns] for stage in stages]
    every = max(sum(stage.steps for stage in stages) // _ONGOING, 1)
    ongoing = np.concatenate([stage.observations[::every, columns] for stage in stages])
    both = np.vstack([np.concatenate(ends)[rows], ongoing], dtype=float)
    mean, std = both.mean(axis=0), np.where(np.ptp(both, axis=0) > 0, both.std(axis=0), 1)
    states, ongoing = np.split((both - mean) / std, [len(rows)])
    time = np.linspace(0, 1, len(stages)).repeat(counts)[rows]
    weights = np.repeat([1 / max(stage.ended.sum(), 1) for stage in stages], counts)[rows]
    labels, lie_apart = kinds_of(states, ongoing)
    if not lie_apart:
        labels = _by_time(states, time, weights, most)
    labels = np.unique(labels, return_inverse=True)[1]
    ranks = (np.bincount(labels, time * weights) / np.bincount(labels, weights)).argsort().argsort()
    kinds = np.maximum(ranks - max(len(ranks) - most, 0), 0)[labels]
    found = [np.array(boxes(states, kinds == kind)) for kind in range(1, kinds.max() + 1)]
    if not (found := [each for each in found if each.size]):
        return None
    low, high = (np.concatenate(found, axis=1) * std + mean).astype(np.float32)
    values = np.arange(1.0, len(found) + 1).repeat([each.shape[1] for each in found])
    return Endings(np.array(columns), low, high, values)


def in_words(kinds: Endings, least: int, demos: Demos) -> list[str]:
    """Where each kind from `least` on lies, in the observations that confine it most."""
    observations, names = demos.next_observations, demos.column_names
    lowest, highest = (f(observations[:, kinds.columns], axis=0) for f in (np.min, np.max))
    sentences = []
    for kind in range(least, int(kinds.values.max()) + 1):
        own = kinds.values == kind
        low, high = kinds.low[own].min(axis=0), kinds.high[own].max(axis=0)
        low, high = np.maximum(low, lowest), np.minimum(high, highest)
        narrowest = np.argsort((high - low) / np.maximum(highest - lowest, 1e-30))[:2]
        spans = (f"{names[kinds.columns[i]]} from {low[i]:.3g} to {high[i]:.3g}" for i in narrowest)
        sentences.append(f"A termination of kind {kind} has {' and '.join(spans)}.")
    return sentences


def _by_time(states: np.ndarray, time: np.ndarray, weights: np.ndarray, most: int) -> np.ndarray:
    from sklearn.tree import DecisionTreeRegressor  # slow to import, and many tasks never end

    tree = DecisionTreeRegressor(
        max_leaf_nodes=most,
        min_samples_leaf=_FEWEST,
        min_weight_fraction_leaf=_LEAST_SHARE,
        min_impurity_decrease=_LEAST_GAIN,
        random_state=0,
    )
    return tree.fit(states, time, weights).apply(states)
