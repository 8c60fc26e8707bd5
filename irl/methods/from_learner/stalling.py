"""A check of a fitted reward against the way in which the learner's episodes end.

The fits of `natgrad`, `logel` and `lfl-tabular` include the reward's constant, so usually nothing
is added. But one constant cannot tell a goal from a pit, and a poor fit can reward stalling.
"""

import numpy as np
from gymnasium import spaces

from ....demos.demos import Demos
from ...models.reward import Reward, logged_values
from ..ending_kinds import SIGNIFICANT, good_endings
from ..endings import evidence_of, step_rewards, thinned, value_endings

_CLEAR_GAP = 20  # steps' worth, between a goal and a pit


def prevent_stalling(
    reward: Reward, demos: Demos, choice: str, doubted: bool = False, gamma: float | None = None
) -> list[str]:
    """Value the endings if the learner seeks a goal that `reward` does not. Returns notes.

    The constant of a `doubted` fit says nothing, so a goal is then looked for in any log.
    """
    looks = demos.terminated.any() and (doubted or _may_have_goal(demos))
    if choice == "auto" and not (
        looks and (_misses_goal(reward, demos) or _misses_pit(reward, demos))
    ):
        return []
    is_finite = isinstance(demos.observation_space, spaces.Discrete)
    found = value_endings(reward, demos, choice, gamma=None if doubted or is_finite else gamma)
    if choice != "good" and not found["good_endings"]:
        return found["notes"]
    changed = "The reward is the fitted one, less a constant, plus a value for each ending."
    return [*found["notes"], changed]


def _may_have_goal(demos: Demos) -> bool:
    """Finitely many states can show a goal among pits. Elsewhere episodes must come to end sooner.

    A robot's first lesson can be to fall, so the last stage must bear the trend out.
    """
    ends = demos.terminated
    if isinstance(demos.observation_space, spaces.Discrete):
        return True
    gain = (demos.stage[ends] - demos.stage.mean()).sum()
    rises = gain > SIGNIFICANT * demos.stage.std() * np.sqrt(ends.sum())
    return bool(rises and ends[demos.stage == demos.stage[-1]].mean() > ends.mean())


def _misses_goal(reward: Reward, demos: Demos) -> bool:
    """Whether the last stage's steps earn something, or its endings no more than the first's."""

    def mean_reward(rows: np.ndarray) -> float:
        if not rows.any():
            return np.nan
        steps = demos.select(thinned(np.flatnonzero(rows), demos.observations.shape[1]))
        return float(logged_values(reward, steps).mean())

    ends = demos.terminated
    first, last = demos.stage == demos.stage[0], demos.stage == demos.stage[-1]
    if mean_reward(last & ~ends) > 0:
        return True
    finite = isinstance(demos.observation_space, spaces.Discrete)
    varied = finite and len(np.unique(demos.next_observations[ends].argmax(axis=1))) > 1
    return varied and mean_reward(last & ends) <= mean_reward(first & ends)


def _misses_pit(reward: Reward, demos: Demos) -> bool:
    """Whether the learner clearly avoids some endings and seeks others, which earn about the same.

    Terms that are smooth in the state hardly tell those apart. One-hot states can.
    """
    if isinstance(demos.observation_space, spaces.Discrete):
        return False
    stage = np.unique(demos.stage, return_inverse=True)[1]
    evidence = evidence_of(demos, stage / stage[-1])
    if (good := good_endings(evidence)) is None:
        return False
    bad = good.at(evidence.states) == 0
    if not bad.any() or evidence.trend(bad) >= -2 * SIGNIFICANT:
        return False
    ends = demos.select(thinned(np.flatnonzero(demos.terminated), demos.observations.shape[1]))
    earned = logged_values(reward, ends)
    gap = earned[~bad].mean() - earned[bad].mean() if not bad.all() else 0
    return bool(gap <= _CLEAR_GAP * np.abs(step_rewards(reward, demos, [25, 75])).max())
