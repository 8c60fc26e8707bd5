"""A control for `lfl`: the clone's log-probability, shifted in the same way, with no fitting."""

from dataclasses import dataclass
from typing import ClassVar

from ....demos.demos import Demos
from ...models.reward import LogProbabilityReward
from ...runtime import Runtime
from ..base import Needs, Recovery
from ..from_expert.bc import BC


@dataclass(frozen=True, kw_only=True)
class LogProbability:
    needs: ClassVar[Needs] = Needs()
    makes_reward: ClassVar[bool] = True

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        clone = BC().fit(demos, runtime).clone
        assert clone is not None
        last = demos.by_stage()[-1]
        reward = LogProbabilityReward.shifted(clone, last.observations, last.actions)
        return Recovery(reward=reward, clone=clone)
