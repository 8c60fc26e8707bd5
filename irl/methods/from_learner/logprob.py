"""A control for `lfl`: the clone's log-probability, shifted in the same way, with no fitting."""

from typing import ClassVar

from ....demos.demos import Demos
from ...models.reward import LogProbabilityReward
from ...runtime import Runtime
from ...settings import settings_class
from ..base import Needs, Recovery
from ..endings import EndingsChoice, check_endings, value_endings
from ..from_expert.bc import BC


@settings_class
class LogProbability:
    needs: ClassVar[Needs] = Needs()
    makes_reward: ClassVar[bool] = True
    uses_device: ClassVar[bool] = False

    endings: EndingsChoice = "auto"  # good or bad overrules what the log shows of terminations

    def __post_init__(self) -> None:
        check_endings(self.endings)

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        clone = BC().clone(demos, runtime)
        last = demos.by_stage()[-1]
        reward = LogProbabilityReward.shifted(clone, last.observations, last.actions)
        summary = value_endings(reward, demos, self.endings)
        return Recovery(reward=reward, clone=clone, summary=summary)
