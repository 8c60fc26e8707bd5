"""Behavioural cloning: maximise Σ ln π(a|s), stopping on held-out episodes.

Of a learner's log it clones the last stage. The stages just before it serve as a warm start,
since they show almost the same policy in more states.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ....demos.demos import Demos
from ...runtime import Runtime, limit_threads, progress
from ...settings import check_layers, check_positive, check_range
from ..base import Needs, Recovery
from ..cloning import Cloner


@dataclass(frozen=True, kw_only=True)
class BC:
    needs: ClassVar[Needs] = Needs()
    makes_reward: ClassVar[bool] = False

    last_stages: int = 1  # how many stages count as the policy to clone; 0 for all
    warm_stages: int = 3
    net_arch: tuple[int, ...] = (64, 64)
    learning_rate: float = 3e-3
    batch_size: int = 256
    held_out: float = 0.1  # share of the episodes
    n_epochs: int = 300  # at most

    def __post_init__(self) -> None:
        check_positive(self, ["learning_rate", "batch_size", "held_out", "n_epochs"])
        check_range(self, ["last_stages", "warm_stages"], 0)
        check_range(self, ["held_out"], 0, 0.9)
        check_layers(self)

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        starts = np.unique(demos.stage, return_index=True)[1]
        first = max(len(starts) - self.last_stages, 0) if self.last_stages else 0
        spans = sorted({starts[max(first - self.warm_stages, 0)], starts[first]})
        cloner = Cloner(demos, runtime.seed, self.net_arch, self.batch_size)
        with limit_threads(1), progress("Cloning", len(spans)) as advance:
            for start in spans:
                chosen = demos.select(slice(start, None))
                rate = self.learning_rate / (1 if start == spans[0] else 3)
                cloner.fit(chosen, rate, self.held_out, self.n_epochs)
                advance(1)
        return Recovery(clone=cloner.policy(), summary={"cloned_steps": chosen.steps})
