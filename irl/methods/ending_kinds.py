"""Which ways for an episode to terminate are good, inferred from ranked behaviour alone.

A decision tree that tells terminal states from the rest divides them into kinds, such as a goal
and a cliff. Better behaviour meets a good kind more often for each step that it takes, and a bad
kind less often.

That is not enough where episodes grow longer on the whole. A robot that learns to run also falls
in new ways, and none of them is a goal. There a kind must take a growing share of the episodes,
and be one exact state, or be reached clearly sooner, or stay the same in both time and place.
"""

from typing import Any, NamedTuple

import numpy as np

from ..models.endings import Endings

SIGNIFICANT = 2.0  # standard errors
_MOST_KINDS, _MOST_COLUMNS = 24, 64
_DECIDING = 0.05  # a column's share of what tells terminal states from the rest
_GAP = 0.35  # between regions of terminal states, in standard deviations
_FAR = 1.0  # from every later terminal state, in the same units
_EARLY = 0.25  # the rank up to which behaviour counts as a beginner's
_MOST_POINTS = 2000
_FEW = 5  # episodes
_BEST = 0.75  # the rank from which behaviour counts as the best, if 0 is the worst and 1 the top
_LEAST_SHARE = 0.1  # of the best episodes, for a goal among longer episodes
_CLEAR_CHANGE = 0.35  # in the logarithm of episodes' length, from the worst rank to the top
_SAME_TIME = 0.05  # its standard deviation


class Evidence(NamedTuple):
    """Ranks go from 0, the worst behaviour, to 1."""

    states: np.ndarray  # (n, width) terminal states
    ranks: np.ndarray  # (n,) of their episodes
    lengths: np.ndarray  # (n,)
    timeouts: np.ndarray  # the ranks of the episodes that ran out of time
    levels: np.ndarray  # each rank that there is
    steps: np.ndarray  # how many steps were taken at it
    ongoing: np.ndarray  # a sample of the states that end nothing
    of_expert: int = 0  # so many of the last terminal states are an expert's

    def hazard_growth(self, chosen: np.ndarray | slice = slice(None)) -> tuple[float, float]:
        """The rise with rank of ln(such endings a step), to first order, and its standard error."""
        ranks, mean = self.ranks[chosen], np.average(self.levels, weights=self.steps)
        variance = np.average((self.levels - mean) ** 2, weights=self.steps)
        if not variance:
            return 0.0, np.inf
        return (ranks.mean() - mean) / variance, 1 / np.sqrt(len(ranks) * variance)

    def trend(self, chosen: np.ndarray | slice = slice(None)) -> float:
        """`hazard_growth` in standard errors."""
        growth, error = self.hazard_growth(chosen)
        return float(growth / error)


def good_endings(evidence: Evidence, imitating: bool = False) -> Endings | None:
    """1 for a good terminal state and 0 for any other. None if no ending is shown to be good.

    To one who is `imitating` the best behaviour, the way that it mostly ends needs no other proof.
    """
    if not len(evidence.states) or len(evidence.levels) < 2:
        return None
    columns, mean, std = _telling_columns(evidence)
    terminal, ongoing = ((x[:, columns] - mean) / std for x in (evidence.states, evidence.ongoing))
    kinds, lie_apart = kinds_of(terminal, ongoing)
    strays = strays_among(terminal, evidence.ranks < _EARLY) & (not lie_apart)
    kinds = np.where(strays, kinds.max() + 1, kinds)
    _, state, repeats = np.unique(terminal, axis=0, return_inverse=True, return_counts=True)
    if len(repeats) <= _MOST_KINDS:  # a state that recurs exactly is a kind by itself
        kinds = np.where(repeats[state.ravel()] >= _FEW, -1 - state.ravel(), kinds)
    masks = [kinds == kind for kind in np.unique(kinds)]
    if _ends_sooner(evidence):
        chosen = [mask for mask in masks if not _is_avoided(evidence, mask)]
    else:
        rival = max(mask[evidence.ranks >= _BEST].sum() for mask in masks)
        chosen = [mask for mask in masks if _is_goal(evidence, mask, rival, imitating)]
    if lie_apart and evidence.of_expert:  # a policy that imitates may fail in a place of its own
        chosen = [mask for mask in chosen if mask[-evidence.of_expert :].any()]
    if not chosen:
        return None
    good = np.any(chosen, axis=0)
    low, high = ((each * std + mean).astype(np.float32) for each in boxes(terminal, good, strays))
    return Endings(columns, low, high, np.ones(len(low))) if len(low) else None


def kinds_of(terminal: np.ndarray, ongoing: np.ndarray) -> tuple[np.ndarray, bool]:
    """A label for each standardised terminal state, and whether the kinds lie apart.

    If they do, in the columns that decide on a termination, a whole region is one kind. A learner
    comes to enter its goal from one side, and the other sides are no worse for that.
    """
    from scipy.cluster.hierarchy import fclusterdata
    from sklearn.neighbors import NearestNeighbors

    def nearest(points: np.ndarray) -> np.ndarray:
        """A classifier would warn where most regions hold one state."""
        return NearestNeighbors(n_neighbors=1).fit(points).kneighbors(deciding)[1][:, 0]

    ends = np.arange(len(terminal) + len(ongoing)) < len(terminal)
    tree = _tree(np.vstack([terminal, ongoing]), ends)
    deciding = terminal[:, tree.feature_importances_ >= _DECIDING]
    if deciding.size and len(terminal) >= 4 * _FEW:
        # One state for each cell of a grid keeps the rare kinds, and bounds the work.
        points = deciding[np.unique(np.round(deciding * 4 / _GAP), axis=0, return_index=True)[1]]
        points = points[:: -(-len(points) // _MOST_POINTS)]
        regions = fclusterdata(points, _GAP, "distance") if len(points) > 1 else np.zeros(1)
        labels = regions[nearest(points)]
        names, counts = np.unique(labels, return_counts=True)
        common = np.isin(labels, names[counts >= _FEW])
        if 2 <= (counts >= _FEW).sum() <= _MOST_KINDS and common.mean() > 0.95:
            return labels[common][nearest(deciding[common])], True
    return tree.apply(terminal), False


def strays_among(states: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """The `suspect` ones of these standardised states that lie far from all the others.

    A beginner leaves the field in all directions, and too rarely for a tree to see one kind in it.
    """
    from scipy.spatial import KDTree

    strays = np.zeros(len(states), bool)
    if suspect.sum() >= _FEW and (~suspect).sum() >= 10 * _FEW:
        others = states[~suspect][:: -(-(~suspect).sum() // _MOST_POINTS)]
        nearest = KDTree(others)
        usual = np.quantile(nearest.query(others, 2)[0][:, 1], 0.99)
        strays[suspect] = nearest.query(states[suspect])[0] > max(_FAR, 1.5 * usual)
    return strays & (strays.sum() >= _FEW)


def _ends_sooner(evidence: Evidence) -> bool:
    growth, error = evidence.hazard_growth()
    if growth > max(SIGNIFICANT * error, _CLEAR_CHANGE):
        return True
    # Where the best episodes all terminate, their lengths show a smaller gain than counts can.
    shorter = _t_values(evidence.ranks, np.log(evidence.lengths)[:, None])[0] < -1.5 * SIGNIFICANT
    return bool(growth > 0 and shorter and not (evidence.timeouts >= _BEST).any())


def _is_avoided(evidence: Evidence, kind: np.ndarray) -> bool:
    best = evidence.ranks >= _BEST
    unlearned = not kind[best].any() and kind.mean() * best.sum() > 3
    return evidence.trend(kind) < -SIGNIFICANT / 2 or bool(unlearned)


def _is_goal(evidence: Evidence, kind: np.ndarray, rival: int, imitating: bool) -> bool:
    """Although better episodes do not end sooner on the whole.

    `rival` is the most episodes of the best behaviour that any kind has.
    """
    ranks, states = evidence.ranks[kind], evidence.states[kind]
    episodes = np.concatenate([evidence.ranks, evidence.timeouts])
    ends_so = np.concatenate([kind, np.zeros(len(evidence.timeouts), bool)])
    count = (ranks >= _BEST).sum()
    share = count / max((episodes >= _BEST).sum(), 1)
    if share < _LEAST_SHARE or _t_values(episodes, ends_so[:, None])[0] < SIGNIFICANT:
        return False
    more_often = evidence.trend(kind) > 0
    if len(states) > 1 and (states == states[0]).all():
        return bool(share > 0.5 or (more_often and 2 * count > rival))
    if imitating and more_often and share > 0.5:
        return True
    if not more_often or len(states) < _FEW or not np.ptp(ranks):
        return False
    log_lengths = np.log(evidence.lengths[kind])
    (growth, _), covariance = np.polyfit(ranks, log_lengths, 1, cov=True)
    growth += SIGNIFICANT * np.sqrt(covariance[0, 0])
    if growth < -_CLEAR_CHANGE:
        return True
    stays = np.abs(_t_values(ranks, states)).max() < 2 * SIGNIFICANT
    stays &= evidence.hazard_growth()[0] > -2 * _CLEAR_CHANGE
    return share > 0.5 and growth < _CLEAR_CHANGE and (stays or log_lengths.std() < _SAME_TIME)


def _t_values(x: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each column's correlation with x, in standard errors."""
    centred = columns - columns.mean(axis=0, dtype=np.float64)
    scale = x.std() * np.sqrt(np.square(centred).sum(axis=0))
    return (x - x.mean()) @ centred / np.where(scale > 0, scale, np.inf)


def _telling_columns(evidence: Evidence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those in which terminal states stand out most, with their mean and standard deviation."""
    states = np.vstack([evidence.states, evidence.ongoing], dtype=np.float64)
    mean, std = states.mean(axis=0), states.std(axis=0)
    moves = np.ptp(states, axis=0) > 0
    std[~moves] = np.maximum(np.abs(mean[~moves]), 1)
    distance = np.square((evidence.states - mean) / std).mean(axis=0)
    columns = np.sort(np.argsort(-distance)[: np.clip(moves.sum(), 1, _MOST_COLUMNS)])
    return columns, mean[columns], std[columns]


def boxes(
    states: np.ndarray, good: np.ndarray, strays: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of boxes that hold the good ones of these standardised terminal states.

    They are tight along the columns in which bad `strays` lie beyond the good states.
    """
    low, high = np.full((2, states.shape[1]), [[-np.inf], [np.inf]])
    if good.sum() >= _FEW:  # an ending unlike any good one may be a cliff that the log never shows
        margin = np.ptp(states[good], axis=0) + 1
        low, high = states[good].min(axis=0), states[good].max(axis=0)
        if strays is not None:
            is_crossed = ((states < low) | (states > high))[strays & ~good].any(axis=0)
            margin = np.where(is_crossed, margin / 10, margin)
        low, high = low - margin, high + margin
    tree = _tree(states, good)
    nodes, found, pending = tree.tree_, [], [(0, low, high)]
    for node, low, high in pending:
        if nodes.children_left[node] < 0:
            found += [(low, high)] * int(tree.classes_[nodes.value[node].argmax()])
            continue
        split = np.where(np.arange(len(low)) == nodes.feature[node], nodes.threshold[node], np.nan)
        pending.append((nodes.children_left[node], low, np.fmin(high, split)))
        pending.append((nodes.children_right[node], np.fmax(low, split), high))
    bounds: np.ndarray = np.array(found).reshape(-1, 2, states.shape[1])
    return bounds[:, 0], bounds[:, 1]


def _tree(states: np.ndarray, labels: np.ndarray) -> Any:
    from sklearn.tree import DecisionTreeClassifier  # slow to import, and many tasks never end

    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=_MOST_KINDS, random_state=0)
    return tree.fit(states, labels)
