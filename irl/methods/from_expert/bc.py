"""Behavioural cloning: maximise Σ ln π(a|s), stopping on held-out episodes.

Of a learner's log it clones the last stage. The stages just before it serve as a warm start,
since they show almost the same policy in more states.
"""

from dataclasses import field
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Gt, Le

from ....demos.demos import Demos
from ...models.user_networks import check_network_settings
from ...runtime import Runtime, limit_threads, progress
from ...settings import (
    Count,
    Layers,
    Positive,
    UserClass,
    settings_class,
    warn_unused,
)
from ..base import Needs, Recovery
from ..cloning import Cloner


@settings_class
class BC:
    needs: ClassVar[Needs] = Needs()
    makes_reward: ClassVar[bool] = False

    last_stages: Annotated[int, Ge(0)] = 1  # how many count as the policy to clone; 0 for all
    warm_stages: Annotated[int, Ge(0)] = 3
    net_arch: Layers = (64, 64)
    learning_rate: Positive = 3e-3
    batch_size: Count = 256
    held_out: Annotated[float, Gt(0), Le(0.9)] = 0.1  # share of the episodes
    n_epochs: Count = 300  # at most
    norm_obs: bool = True
    policy_net: UserClass | None = None  # an nn.Module of your own, in place of net_arch's
    policy_net_kwargs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_network_settings("policy_net", self.policy_net, self.policy_net_kwargs)

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        starts = np.unique(demos.stage, return_index=True)[1]
        if len(starts) == 1:
            warn_unused(self, ["last_stages", "warm_stages"], "on demos of one stage")
        elif not self.last_stages:
            warn_unused(self, ["warm_stages"], "when all stages are cloned")
        first = max(len(starts) - self.last_stages, 0) if self.last_stages else 0
        spans = sorted({starts[max(first - self.warm_stages, 0)], starts[first]})
        cloner = Cloner.for_settings(self, demos, runtime, self.batch_size)
        with limit_threads(1), progress("Cloning", len(spans)) as advance:
            for start in spans:
                chosen = demos.select(slice(start, None))
                rate = self.learning_rate / (1 if start == spans[0] else 3)
                cloner.fit(chosen, rate, self.held_out, self.n_epochs)
                advance(1)
        return Recovery(clone=cloner.policy(), summary={"cloned_steps": chosen.steps})
