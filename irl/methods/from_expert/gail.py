"""Generative adversarial imitation learning (Ho and Ermon, 2016).

A discriminator D learns to tell the expert's steps from the policy's, and the generator maximises
ln D − ln(1 − D). At the end D is near ½ wherever the policy goes, so it is no reward to keep.

Departures: PPO in place of TRPO; that reward, absorbing states and a gradient penalty, all as in
Kostrikov et al. (2019); D sees the action beside the state that it led to; a start from the clone.
"""

from dataclasses import replace
from typing import ClassVar

from ....demos.demos import Demos
from ...learners.base import fields_from
from ...runtime import Runtime
from ...settings import settings_class
from ..base import Recovery, Simulator
from ..reward_models import changed_settings
from .adversarial import Adversarial, LogStd, train_against
from .discriminator import (
    Discriminator,
    DiscriminatorSettings,
    allow_reward_net,
    convergence_warnings,
)


@settings_class
@fields_from(DiscriminatorSettings)
class GAIL(Adversarial):
    makes_reward: ClassVar[bool] = False

    from_clone: bool = True
    log_std_init: LogStd = -1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        allow_reward_net(self, ["disc_units"])

    def fit(self, demos: Demos, runtime: Runtime, simulator: Simulator) -> Recovery:
        if self.from_clone and not demos.has_actions:
            return self._from_scratch().fit(demos, runtime, simulator)
        discriminator = Discriminator(self, demos, runtime)
        (policy,), metrics = train_against(discriminator, self, demos, runtime, simulator)
        summary = {**metrics, "warnings": convergence_warnings(metrics)}
        return Recovery(clone=policy, summary=summary)

    def _from_scratch(self) -> "GAIL":
        """States alone give no clone, and without one the policy must explore more."""
        if "log_std_init" in changed_settings(self) or not self.generator_is_ppo:
            return replace(self, from_clone=False)
        return replace(self, from_clone=False, log_std_init=Adversarial.log_std_init)
