"""The constant that a reward adds to each step, and the value of each way for an episode to end.

Rankings of equally long snippets, log-probabilities and discriminators all leave that constant
open, and yet it decides whether an agent wants its episode to go on. Where no ending is good, a
method makes its reward mostly positive, and the agent survives. Where one is, that would reward
stalling. So then, if ordinary steps' rewards span R and an episode may last H steps:

- steps cost between 0 and R, so finishing sooner is better;
- a bad ending costs R H, which is no better than stalling in the worst place;
- a good ending earns enough that the best behaviour's odds of reaching it beat any stalling.
"""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np

from ...demos.demos import Demos
from ...errors import unknown
from ..models.endings import Endings
from ..models.reward import Reward, logged_values
from .ending_kinds import SIGNIFICANT, Evidence, good_endings

# Whether terminations are good or bad. With "auto", the ranking decides for each kind.
EndingsChoice = Literal["auto", "good", "bad"]

_HORIZONS = 100, 1000  # the least is that of the usual discount
_LEAST_SUCCESS = 0.1
_MOST_ROWS, _MOST_NUMBERS = 20_000, 4_000_000


def check_endings(choice: str) -> None:
    if choice not in get_args(EndingsChoice):
        raise unknown("value of endings", choice, get_args(EndingsChoice))


def value_endings(
    reward: Reward,
    demos: Demos,
    choice: str = "auto",
    ranking: Sequence[int] = (),
    gamma: float | None = None,
) -> dict[str, Any]:
    """Give `reward` its constant and its endings, or leave it as it is if no ending is good.

    `ranking` lists stages from worst to best; by default all, in order. Returns the summary's
    `good_endings` (their share of the terminations), `notes` and `warnings`.
    """
    if ranking:
        demos = demos.select(np.isin(demos.stage, ranking))
    order = np.array(ranking or np.unique(demos.stage))
    rank_of_stage = np.zeros(order.max() + 1)
    rank_of_stage[order] = np.linspace(1, 0, len(order))[::-1]
    evidence = evidence_of(demos, rank_of_stage[demos.stage])
    good = chosen_endings(choice, evidence)
    if good is not None:
        best = demos.select(demos.stage == order[-1])
        reward_finishing(reward, good, demos, best, gamma)
    return describe_endings(good, evidence, choice)


def chosen_endings(choice: str, evidence: Evidence, imitating: bool = False) -> Endings | None:
    if choice == "auto":
        return good_endings(evidence, imitating)
    return Endings.everywhere(1.0) if choice == "good" else None


def evidence_of(demos: Demos, ranks: np.ndarray) -> Evidence:
    """`ranks` has one for each step."""
    _, episode, lengths = np.unique(demos.episode, return_inverse=True, return_counts=True)
    ends = thinned(np.flatnonzero(demos.terminated), demos.observations.shape[1])
    # Thinning the terminations thins the time-outs alike, so that shares stay as they are.
    timeouts = np.flatnonzero(demos.truncated & ~demos.terminated)
    timeouts = timeouts[:: max(round(demos.terminated.sum() / max(len(ends), 1)), 1)]
    others = thinned(np.flatnonzero(~demos.terminated), demos.observations.shape[1])
    # The state before an ending shows where the boundary lies.
    before = ends[demos.has_next[ends]]
    return Evidence(
        demos.next_observations[ends],
        ranks[ends],
        lengths[episode[ends]],
        ranks[timeouts],
        *np.unique(ranks, return_counts=True),
        demos.observations[np.concatenate([before, others])],
    )


def reward_finishing(
    reward: Reward, good: Endings, usual: Demos, best: Demos, gamma: float | None = None
) -> None:
    """Apply the three rules above. `usual` shows what steps earn, and `best` the odds to match.

    With `gamma`, the reward's constant was fitted to a learner with that discount. Then a cost of
    time is kept, and the endings are only as large as that discount needs. Larger ones would drown
    the terms that lead to the goal.
    """
    low, high = step_rewards(reward, usual)
    longest = np.unique(usual.episode, return_counts=True)[1].max()
    penalty = (high - low or 1.0) * np.clip(max(longest, usual.time_limit or 0), *_HORIZONS)
    if gamma is not None and (high := max(high, 0)) > low:
        middle = step_rewards(reward, usual, [50])[0]
        cost = min(high - low, 2 * (high - middle)) or high - low
        penalty = cost * np.clip(1 / max(1 - gamma, 1e-9), *_HORIZONS)
    outcomes, episodes = good.at(best.next_observations[best.terminated]), max(best.ended.sum(), 1)
    success, failure = outcomes.sum() / episodes, (1 - outcomes).sum() / episodes
    bonus = penalty * (1 + failure) / max(success, _LEAST_SUCCESS)
    reward.set_endings(good.scaled(bonus + penalty, -penalty), shift=-high)


def step_rewards(reward: Reward, demos: Demos, percentiles: Sequence[int] = (1, 99)) -> list[float]:
    """Percentiles over the steps that end nothing."""
    rows = np.flatnonzero(~demos.terminated) if not demos.terminated.all() else np.arange(1)
    sample = demos.select(thinned(rows, demos.observations.shape[1]))
    values = logged_values(reward, sample)
    return np.percentile(values, percentiles).tolist()


def describe_endings(good: Endings | None, evidence: Evidence, choice: str) -> dict[str, Any]:
    share, notes = None, []
    if len(evidence.states):
        share = 0.0 if good is None else float(good.at(evidence.states).mean())
    if share and choice == "auto":
        notes.append(
            f"Better behaviour seeks {share:.0%} of the terminations, so those count as reaching a "
            "goal, and earn a bonus. If every termination is a failure, use --set endings=bad"
            f"{'' if share == 1 else ', and if each is a goal, endings=good'}."
        )
    elif share == 0 and choice == "auto" and evidence.trend() > -SIGNIFICANT:
        notes.append(
            "Nothing shows whether a termination is sought or avoided, so it is not taken for a "
            "goal, and an agent may stall. If it is one, use --set endings=good, and if it is a "
            "failure, endings=bad."
        )
    elif share is None and choice != "auto":
        notes.append(f"No episode terminates here, so nothing bears out endings={choice}.")
    return {"good_endings": share, "notes": notes, "warnings": []}


def thinned(rows: np.ndarray, width: int) -> np.ndarray:
    """A sample of these row numbers, in order, whose rows of `width` fit a bounded memory."""
    most = max(min(_MOST_ROWS, _MOST_NUMBERS // width), 64)
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
