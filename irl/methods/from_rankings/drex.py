"""Disturbance-based reward extrapolation (Brown, Goo and Niekum, 2019).

A clone of the demonstrator acts with a share ε of random actions. More noise is taken to be worse,
which ranks the rollouts with no labels, and `trex` is fitted to that ranking. The reward does not
see the action, in which it would find the noise itself and not the harm that it does.
"""

from typing import Annotated, ClassVar

from annotated_types import Ge, Le

from ....demos.demos import Demos
from ....demos.layout import Layout
from ....errors import OnlookerError
from ...learners.base import fields_from
from ...learners.ppo import PPO
from ...runtime import Runtime
from ...settings import Count, NonNegative, settings_class
from ..base import Needs, Recovery, Simulator
from ..from_expert.absorption import Absorption
from ..from_expert.bc import BC
from ..from_expert.retraining import GuidanceSettings, Retraining
from ..noisy_rollouts import ranked_by_noise
from ..reward_models import UserModel
from .trex import TREX


@settings_class
@fields_from(GuidanceSettings)
class DREX(TREX):
    needs: ClassVar[Needs] = Needs(simulator=True)

    steps: Count = 330_000  # over all levels
    noise_levels: Annotated[int, Ge(2), Le(1000)] = 11  # evenly spaced, from ε = 1 to ε = 0
    sparsity: NonNegative = 0.3
    state_only: bool = True

    def __post_init__(self) -> None:
        if self.ranking:
            raise OnlookerError(
                "drex ranks by noise. For a ranking of your own, use --method trex."
            )
        super().__post_init__()

    def fit(self, demos: Demos, runtime: Runtime, simulator: Simulator) -> Recovery:  # type: ignore[override]
        if self.reward_net is not None:  # a faulty one is refused before the rollouts
            UserModel(self.reward_net, self.reward_net_kwargs, demos, runtime.seed, "cpu")
        clone = BC().clone(demos, runtime)
        ranked = ranked_by_noise(clone, simulator, runtime, self.steps, self.noise_levels)
        found = super().fit(ranked, runtime)
        summary = {**found.summary, "simulator_steps": ranked.steps}
        if summary["warnings"]:
            summary["warnings"] = [
                "The reward tells noisy rollouts from clean ones little better than chance. Do not "
                "trust it. The clone may be no better than random actions: give more episodes."
            ]
        found = Recovery(reward=found.reward, clone=clone, summary=summary)
        if self.reward_net is not None or not Layout.of(demos.observation_space).is_plain:
            return found
        absorption = Absorption(demos.by_stage()[-1], PPO.gamma, self.endings, runtime.seed)
        absorption.observe(ranked.select(ranked.stage == 0))
        return Retraining(self, absorption, [clone], simulator, runtime).repairable(found)
