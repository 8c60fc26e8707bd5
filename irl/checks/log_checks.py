"""What a log alone can say against a reward."""

import numpy as np

from ...demos.demos import Demos
from ...demos.layout import Layout
from ..methods.from_learner.matching import GradientMatching
from ..methods.from_learner.screening import narrowed, screen
from ..methods.from_learner.stage_order import order_warnings, policy_changed
from ..methods.stages import comparable_stages
from ..models.reward import Reward
from ..scoring.behaviour import part_of, worth

_FEWEST_STEPS = 256  # from which anything can be told

NO_CHANGE = (
    "The policy at the end of this log cannot be told from the one at its start, so the log shows "
    "no learning. Record an agent that is still improving, or for longer."
)
NO_PROGRESS = (
    "The learner made no progress under this reward: its last episodes earn no more than its "
    "first. Check the reward's sign, that it belongs to this task, and the order of the stages."
)


def doubts_of_log(demos: Demos, settings: GradientMatching) -> list[str]:
    """Stages that are shuffled, reversed or mixed, and a policy that never changed."""
    is_plain = Layout.of(demos.observation_space).is_plain
    if (
        not (is_plain and demos.has_actions)
        or demos.stages < 2
        or demos.has_next.sum() < _FEWEST_STEPS
    ):
        return []
    columns = screen(demos, settings)
    stages = comparable_stages(demos, settings.min_stage_steps, settings.min_stages)
    stages = [narrowed(stage, columns) for stage in stages]
    return order_warnings(stages, settings) or [NO_CHANGE] * (not policy_changed(stages, settings))


def doubts_of_reward(reward: Reward, demos: Demos) -> list[str]:
    """A fast learner's first stage is the only one that shows where it began."""
    if demos.stages < 2:
        return []
    first = demos.select(slice(np.searchsorted(demos.stage, demos.stage[0], "right")))
    *starts, end = (
        worth(reward, part, demos.time_limit)
        for part in (first, part_of(demos, 0), part_of(demos, 1))
    )
    return [] if any(end.exceeds(start) for start in starts) else [NO_PROGRESS]
