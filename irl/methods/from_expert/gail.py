"""Generative adversarial imitation learning (Ho and Ermon, 2016).

A discriminator D learns to tell the expert's steps from the policy's, and PPO maximises
ln D − ln(1 − D). At the end D is near ½ wherever the policy goes, so it is no reward to keep.

Departures: PPO in place of TRPO; that reward, absorbing states and a gradient penalty, all as in
Kostrikov et al. (2019); D sees the action beside the state that it led to; a start from the clone.
"""

from dataclasses import dataclass
from typing import ClassVar

from ....demos.demos import Demos
from ...runtime import Runtime
from ..base import Recovery, Simulator
from .adversarial import train_against
from .discriminator import Discriminator, DiscriminatorSettings, convergence_warnings


@dataclass(frozen=True, kw_only=True)
class GAIL(DiscriminatorSettings):
    makes_reward: ClassVar[bool] = False

    from_clone: bool = True
    log_std_init: float = -1.5

    def fit(self, demos: Demos, runtime: Runtime, simulator: Simulator) -> Recovery:
        judge = Discriminator(self, demos, runtime.seed)
        policy, figures = train_against(judge, self, demos, runtime, simulator)
        return Recovery(
            clone=policy, summary={**figures, "warnings": convergence_warnings(figures)}
        )
