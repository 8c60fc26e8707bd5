"""The few columns of a wide observation that a learner has anything to do with.

This is sure independence screening (Fan and Lv, 2008): each column is tested alone, so the time
grows only in proportion to the width. A column can matter in three ways. The actions follow it,
the actions move it, or it drifts as the learner improves.
"""

import math
from dataclasses import replace
from typing import Protocol

import numpy as np
from gymnasium import spaces

from ....demos.demos import Demos
from ....demos.layout import Layout
from ....demos.spaces import Choices
from ....errors import OnlookerError
from ...models.policy import Policy
from ...settings import warn_unused
from ..cloning import Cloner

MAX_WIDTH = 10_000
SCREEN_ABOVE = 512
SCREENED_COLUMNS = 32
_BLOCK = 1_000_000  # numbers that are tested at once


class Screening(Protocol):
    """The settings of a method that screens."""

    @property
    def screen_above(self) -> int: ...

    @property
    def screened_columns(self) -> int: ...


def screen(demos: Demos, settings: Screening) -> np.ndarray | None:
    """The columns to keep, in order, or None for all."""
    width, count = demos.observations.shape[1], settings.screened_columns
    if not Layout.of(demos.observation_space).is_plain:
        warn_unused(settings, ["screen_above", "screened_columns"], "on images or graphs")
        return None
    if width > MAX_WIDTH:
        raise OnlookerError(
            f"Observations of {width:,} numbers are above this method's limit of {MAX_WIDTH:,}. "
            "Keep the columns that matter, or use --method trex or bc."
        )
    if width <= settings.screen_above:
        warn_unused(settings, ["screened_columns"], "unless the width exceeds screen_above")
        return None
    if width <= count:
        return None
    choices = Choices.of(demos.action_space)
    actions = _standardized(choices.one_hot(demos.actions) if choices else demos.actions)
    time, block = _standardized(demos.stage[:, None]), max(_BLOCK // demos.steps, 1)
    evidence = np.hstack(
        [
            _evidence(demos.observations[:, at], demos.next_observations[:, at], actions, time)
            for at in (slice(start, start + block) for start in range(0, width, block))
        ]
    )
    # The tests take turns, so that one kind of column cannot crowd out the others. An idle column
    # makes the clones overfit, so evidence that chance could give fills at most a few places.
    ranks = (-evidence).argsort(axis=1).argsort(axis=1)
    chance = np.sqrt(2 * np.log(evidence.size * actions.shape[1]))
    turns = np.where(evidence > chance, ranks, width).min(axis=0)
    kept = np.clip((turns < width).sum(), math.ceil(count / 4), count)
    return np.sort(np.lexsort([-evidence.max(axis=0), turns])[:kept])


def narrowed(demos: Demos, columns: np.ndarray | None) -> Demos:
    if columns is None:
        return demos
    return replace(
        demos,
        observations=demos.observations.take(columns, axis=1),
        next_observations=demos.next_observations.take(columns, axis=1),
        observation_space=spaces.Box(-np.inf, np.inf, columns.shape),
    )


def widened(clone: Policy, demos: Demos, columns: np.ndarray | None) -> Policy:
    """A clone of the `narrowed` demos, as one that takes all their columns and ignores the rest."""
    if columns is None:
        return clone
    policy = Cloner(demos, seed=0, hidden=clone.network.sizes[1:-1]).policy()
    ours, theirs = policy.network.layers[0][0], clone.network.layers[0][0]
    ours[:] = 0
    ours[columns] = theirs
    policy.network.parameters[ours.size :] = clone.network.parameters[theirs.size :]
    return policy


def screening_notes(demos: Demos, columns: np.ndarray | None) -> list[str]:
    if columns is None:
        return []
    return [
        f"Of {demos.observations.shape[1]:,} observations, the fit used the {len(columns)} that "
        f"have most to do with the learner: {', '.join(map(str, columns))}. To keep more, raise "
        "the setting screened_columns."
    ]


def _evidence(
    obs: np.ndarray, next_obs: np.ndarray, actions: np.ndarray, time: np.ndarray
) -> np.ndarray:
    """Correlations in standard errors, shape (tests, columns)."""

    def correlation(columns: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.abs(others.T @ columns).max(axis=0) / np.sqrt(len(columns))

    obs, next_obs = _standardized(obs), _standardized(next_obs)
    persistence = (obs * next_obs).mean(axis=0).clip(-1, 1)
    innovations = _standardized(next_obs - persistence * obs)
    # A slow column drifts by chance: it has fewer independent values than steps.
    independence = np.sqrt((1 - np.abs(persistence)) / (1 + np.abs(persistence)))
    return np.stack(
        [
            correlation(obs, actions),
            correlation(obs, _standardized(actions * time)),
            correlation(innovations, actions),
            correlation(next_obs, time) * independence,
            correlation(_standardized(np.abs(next_obs)), time) * independence,
        ]
    )


def _standardized(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(axis=0, dtype=float)
    std = centred.std(axis=0)
    return centred / np.where(std > 0, std, np.inf)
