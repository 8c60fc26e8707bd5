"""Which ways for an episode to terminate are good, judged from ranked behaviour alone.

A decision tree that tells terminal states from the rest divides them into kinds, such as a goal
and a cliff. Better behaviour meets a good kind more often for each step that it takes, and a bad
kind less often.

That is not enough where episodes grow longer on the whole. A robot that learns to run also falls
in new ways, and none of them is a goal. There a kind is good only if it is one exact state, or if
the episodes that end in it do not grow longer too.
"""

from typing import NamedTuple

import numpy as np

from ..models.endings import Endings

SIGNIFICANT = 2.0  # standard errors
_MOST_KINDS, _MOST_COLUMNS = 24, 64
_FEW = 5  # episodes
_BEST = 0.75  # the rank from which behaviour counts as the best, if 0 is the worst and 1 the top
_LEAST_SHARE = 0.1  # of the best episodes, for a goal among longer episodes
_MOST_GROWTH = 0.25  # of the logarithm of their length, from the worst rank to the top


class Evidence(NamedTuple):
    """Ranks go from 0, the worst behaviour, to 1."""

    states: np.ndarray  # (n, width) terminal states
    ranks: np.ndarray  # (n,) of their episodes
    lengths: np.ndarray  # (n,)
    timeouts: np.ndarray  # the ranks of the episodes that ran out of time
    levels: np.ndarray  # each rank that there is
    steps: np.ndarray  # how many steps were taken at it
    ongoing: np.ndarray  # a sample of the states that end nothing

    def trend(self, chosen: np.ndarray | slice = slice(None)) -> float:
        """In standard errors, how much more often a step ends so as the rank rises."""
        ranks, mean = self.ranks[chosen], np.average(self.levels, weights=self.steps)
        variance = np.average((self.levels - mean) ** 2, weights=self.steps)
        return float((ranks - mean).sum() / np.sqrt(len(ranks) * variance)) if variance else 0.0


def good_endings(evidence: Evidence) -> Endings | None:
    """1 for a good terminal state and 0 for any other. None if no ending is shown to be good."""
    if not len(evidence.states) or len(evidence.levels) < 2:
        return None
    columns, mean, std = _telling_columns(evidence)
    terminal, ongoing = ((x[:, columns] - mean) / std for x in (evidence.states, evidence.ongoing))
    ends = np.arange(len(terminal) + len(ongoing)) < len(terminal)
    kinds = _tree(np.vstack([terminal, ongoing]), ends).apply(terminal)
    masks = [kinds == kind for kind in np.unique(kinds)]
    if evidence.trend() > SIGNIFICANT:
        chosen = [mask for mask in masks if not _is_avoided(evidence, mask)]
    else:
        chosen = _goals(evidence, masks)
    if not chosen:
        return None
    low, high = (
        (each * std + mean).astype(np.float32) for each in _boxes(terminal, np.any(chosen, axis=0))
    )
    return Endings(columns, low, high, np.ones(len(low))) if len(low) else None


def _is_avoided(evidence: Evidence, kind: np.ndarray) -> bool:
    best = evidence.ranks >= _BEST
    unlearned = not kind[best].any() and kind.mean() * best.sum() > SIGNIFICANT
    return evidence.trend(kind) < -SIGNIFICANT / 2 or bool(unlearned)


def _goals(evidence: Evidence, kinds: list[np.ndarray]) -> list[np.ndarray]:
    """The kinds that are sought, although better episodes do not end sooner on the whole."""
    best = evidence.ranks >= _BEST
    enough = _LEAST_SHARE * (best.sum() + (evidence.timeouts >= _BEST).sum())
    rising = [k for k in kinds if evidence.trend(k) > SIGNIFICANT and k[best].sum() >= enough]
    most = max((kind[best].sum() for kind in kinds), default=0)

    def is_goal(kind: np.ndarray) -> bool:
        states = evidence.states[kind]
        if len(states) > 1 and (states == states[0]).all():
            return bool(2 * kind[best].sum() > most)
        return _growth_bound(evidence.ranks[kind], evidence.lengths[kind]) < _MOST_GROWTH

    return [kind for kind in rising if is_goal(kind)]


def _growth_bound(ranks: np.ndarray, lengths: np.ndarray) -> float:
    """An upper confidence bound on the regression of ln length on rank."""
    if len(ranks) < _FEW or not np.ptp(ranks):
        return np.inf
    (growth, _), covariance = np.polyfit(ranks, np.log(lengths), 1, cov=True)
    return growth + SIGNIFICANT * np.sqrt(covariance[0, 0])


def _telling_columns(evidence: Evidence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those in which terminal states stand out most, with their mean and standard deviation."""
    states = np.vstack([evidence.states, evidence.ongoing], dtype=np.float64)
    mean, std = states.mean(axis=0), states.std(axis=0)
    moves = np.ptp(states, axis=0) > 0
    std[~moves] = np.maximum(np.abs(mean[~moves]), 1)
    distance = np.square((evidence.states - mean) / std).mean(axis=0)
    columns = np.sort(np.argsort(-distance)[: np.clip(moves.sum(), 1, _MOST_COLUMNS)])
    return columns, mean[columns], std[columns]


def _boxes(states: np.ndarray, good: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of boxes that hold the good ones of these standardised terminal states."""
    low, high = np.full((2, states.shape[1]), [[-np.inf], [np.inf]])
    if good.sum() >= _FEW:  # an ending unlike any good one may be a cliff that the log never shows
        margin = np.ptp(states[good], axis=0) + 1
        low, high = states[good].min(axis=0) - margin, states[good].max(axis=0) + margin
    tree = _tree(states, good)
    nodes, found, pending = tree.tree_, [], [(0, low, high)]
    for node, low, high in pending:
        if nodes.children_left[node] < 0:
            found += [(low, high)] * int(tree.classes_[nodes.value[node].argmax()])
            continue
        split = np.where(np.arange(len(low)) == nodes.feature[node], nodes.threshold[node], np.nan)
        pending.append((nodes.children_left[node], low, np.fmin(high, split)))
        pending.append((nodes.children_right[node], np.fmax(low, split), high))
    bounds = np.reshape(found, (-1, 2, states.shape[1]))
    return bounds[:, 0], bounds[:, 1]


def _tree(states: np.ndarray, labels: np.ndarray):  # type: ignore[no-untyped-def]
    from sklearn.tree import DecisionTreeClassifier  # slow to import, and many tasks never end

    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=_MOST_KINDS, random_state=0)
    return tree.fit(states, labels)
