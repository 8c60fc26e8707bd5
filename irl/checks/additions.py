"""What the repair can add to a formula: values for its endings, and a network."""

from dataclasses import replace

import numpy as np
from gymnasium import spaces

from ...demos.demos import Demos
from ..methods.base import Recovery
from ..methods.ending_kinds import boxes, strays_among
from ..methods.endings import reward_finishing
from ..methods.from_learner.formulas import Evidence
from ..methods.stages import sample_of
from ..methods.usual_ending import bounds_in_words
from ..models.endings import Endings
from ..models.linear_reward import LinearReward
from ..models.normalizer import Normalizer
from ..models.policy import Policy
from ..models.residual_reward import ResidualReward
from ..models.reward import logged_values
from ..scoring.behaviour import horizon, terminated_share
from .trials import Trials

_SAMPLE_STEPS = 20_000
_MOST_ENDINGS = 2000
_LEAST_NOISE = 0.4  # of an action's half range: a narrower clone would give a new agent no hint


def with_failures_as_pits(
    evidence: Evidence, trials: Trials, failed: list[Demos]
) -> Recovery | None:
    """Where the learner seeks a goal, and agents found other ways to end their episodes."""
    demos, last = evidence.demos, trials.scale.last
    if not (trials.seeks_endings and failed):
        return None
    ends = [x.next_observations[x.terminated][-_MOST_ENDINGS:] for x in (last, *failed)]
    usual = Normalizer.fit(sample_of(demos, _SAMPLE_STEPS).next_observations)
    std = np.sqrt(usual.without_constants().variance)
    states = (np.vstack(ends) - usual.mean) / std
    is_learners = np.arange(len(states)) < len(ends[0])
    if not (strays := strays_among(states, ~is_learners)).any():
        return None
    low, high = ((x * std + usual.mean).astype(np.float32) for x in boxes(states, ~strays, strays))
    found = evidence.recovery(evidence.fits[0], settle_endings=False)
    assert found.reward is not None
    good = Endings(np.arange(len(std)), low, high, np.ones(len(low)))
    reward_finishing(found.reward, good, demos, last, evidence.settings.gamma)
    note = (
        "Fresh agents ended their episodes in ways that the learner never did, so those count "
        "as failures, and the learner's own as reaching a goal. `terms` lacks both values."
    )
    return replace(found, summary=found.summary | {"notes": [note, *found.summary["notes"]]})


def with_network(
    found: Recovery, weight: float, clone: Policy, evidence: Evidence, trials: Trials, to_last: bool
) -> Recovery:
    """The network adds nothing on the learner's last steps, so it favours no ending.

    A beginner then loses by it at every step, and a calmer agent gains. So where the goal is known,
    the endings are valued anew. Where an agent is `to_last`, the network is left positive.
    """
    demos = evidence.demos
    formula, last, clone = found.reward, trials.scale.last, clone.copy()
    assert isinstance(formula, LinearReward)
    if isinstance(space := clone.action_space, spaces.Box):
        half = np.minimum((space.high / 2 - space.low / 2).ravel(), 2 * last.actions.std(axis=0))
        clone.log_std[:] = np.maximum(clone.log_std, np.log(_LEAST_NOISE * half + 1e-30))
    sample = sample_of(demos, _SAMPLE_STEPS)
    values = logged_values(formula, sample)
    size = values[~sample.terminated].std() if not sample.terminated.all() else 0
    if sample.terminated.any():  # an ending's value is set against many steps
        span = min(horizon(last, trials.scale.time_limit), 200)
        size += max(np.ptp(values) / span, np.abs(values).mean() * terminated_share(last))
    reward = ResidualReward(formula, clone, weight * float(size or 1), 0.0)
    notes = found.summary["notes"]
    if trials.goal is not None:
        reward.endings = None
        reward_finishing(reward, trials.goal, demos, last, evidence.settings.gamma)
        notes = [
            f"A termination with {bounds_in_words(trials.goal, demos)} counts as the goal, and any "
            "other as a failure. Their values replace those of the endings in `terms`.",
            *notes,
        ]
    elif not to_last:
        usual = reward.likeness(last.observations, last.actions).mean()
        reward.shift = -reward.weight * float(usual)
    note = (
        "No formula passed the check alone, so a network was added to the terms listed here. "
        "It rewards the actions that the learner came to prefer. It cannot be read, holds only "
        "under these dynamics, and takes an agent little beyond the learner. For the formula "
        "alone, use --set network_weights=[]."
    )
    summary = found.summary | {
        "in_words": f"{found.summary['in_words']} A network adds what no formula explained.",
        "network_weight": reward.weight,
        "notes": [note, *notes],
    }
    return replace(found, reward=reward, summary=summary)
