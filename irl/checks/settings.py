"""The settings of the check, and of the repair that it guides."""

from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any

from annotated_types import Ge

from ..learners.ppo import PPO
from ..settings import Count, NonNegative, configure, names, settings_class

REPAIR_SETTINGS = ("repair", "max_formulas", "network_weights")


@settings_class
class CheckSettings:
    check: bool = True  # train a fresh agent on the reward, if there is a simulator
    repair: bool = True  # let fresh agents choose among natgrad's rewards, and refit them
    check_budget: Annotated[float, Ge(1)] = 8.0  # simulator steps in all, over the log's steps
    check_steps: Count | None = None  # of each fresh agent, whatever the budget
    check_agent: dict[str, Any] = field(default_factory=dict)  # settings of its PPO

    min_progress: NonNegative = 0.85  # 0 is a random policy's, and 1 the learner's at its end
    min_likeness: NonNegative = 0.55  # of its states to the learner's, on the same scale
    beyond_progress: NonNegative = 1.4  # from which an agent need not stop where the learner did

    max_formulas: Count = 4  # that the repair tries before it adds a network
    network_weights: tuple[NonNegative, ...] = (4.0, 30.0)  # in standard deviations of the formula

    def __post_init__(self) -> None:
        configure(self.check_agent, PPO)


def split_settings(
    given: Mapping[str, Any] | None, method: Any = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The check's and the rest. A method of the user's keeps a name that it has too."""
    ours = set(names(CheckSettings)) - set(names(method))
    items = (given or {}).items()
    return {k: v for k, v in items if k in ours}, {k: v for k, v in items if k not in ours}
