"""Generative adversarial imitation learning (Ho and Ermon, 2016).

A discriminator D learns to tell the expert's steps from the policy's, and the generator maximises
ln D − ln(1 − D). At the end D is near ½ wherever the policy goes, so it is no reward to keep.

Departures: PPO in place of TRPO; that reward and absorbing states, as in Kostrikov et al. (2019);
a penalty ‖∇f‖² on the logit; D sees the action beside the state that it led to; a start from the
clone.
"""

from typing import ClassVar

from ....demos.demos import Demos
from ...learners.base import fields_from
from ...runtime import Runtime
from ...settings import Count, settings_class, warn_unused
from ..base import Recovery, Simulator
from ..reward_models import check_reward_net
from .adversarial import Adversarial, LogStd, expert_steps, train_against
from .discriminator import (
    Discriminator,
    DiscriminatorSettings,
    convergence_warnings,
)
from .inverse_dynamics import with_inferred_actions

_BUDGET_SHARE, _FEWEST_STEPS = 8, 1024  # inferring actions takes an eighth as many steps again


@settings_class
@fields_from(DiscriminatorSettings)
class GAIL(Adversarial):
    makes_reward: ClassVar[bool] = False

    from_clone: bool = True
    log_std_init: LogStd = -1.5
    inference_rounds: Count = 8  # from states alone, to infer the actions that the clone needs

    def __post_init__(self) -> None:
        super().__post_init__()
        check_reward_net(self, ["disc_units"])

    def fit(self, demos: Demos, runtime: Runtime, simulator: Simulator) -> Recovery:
        cloned, steps = demos, 0
        if self.from_clone and not demos.has_actions:
            steps = max(self.steps // _BUDGET_SHARE, _FEWEST_STEPS)
            cloned = with_inferred_actions(
                expert_steps(demos), simulator, runtime, self.inference_rounds, steps
            )
        else:
            warn_unused(self, ["inference_rounds"], "unless a clone is made from states alone")
        discriminator = Discriminator(self, demos, runtime)
        (policy,), metrics = train_against(discriminator, self, cloned, runtime, simulator)
        metrics["simulator_steps"] += steps
        summary = {**metrics, "warnings": convergence_warnings(metrics)}
        return Recovery(clone=policy, summary=summary)
