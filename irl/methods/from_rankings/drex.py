"""Disturbance-based reward extrapolation (Brown, Goo and Niekum, 2019).

A clone of the demonstrator acts with a share ε of random actions. More noise is taken to be worse,
which ranks the rollouts with no labels, and `trex` is fitted to that ranking. The reward does not
see the action, in which it would find the noise itself and not the harm that it does.
"""

from dataclasses import replace
from functools import reduce
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from ....demos.demos import Demos
from ....errors import OnlookerError
from ...envs.actors import random_actor
from ...envs.rollout import Runner, as_demos
from ...models.policy import Policy
from ...runtime import Runtime, limit_threads, progress
from ...settings import Count, NonNegative, settings_class
from ..base import Needs, Recovery, Simulator
from ..from_expert.bc import BC
from ..reward_models import UserModel
from .trex import TREX

_LEAST_ENVS, _MOST_ENVS = 5, 50
_LONGEST_HOLD = 100  # mean steps for which one random action is kept


@settings_class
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
        levels = []
        with limit_threads(1), progress("Rolling out noisy clones", self.noise_levels) as advance:
            episodes = 0
            for rank, noise in enumerate(np.linspace(1, 0, self.noise_levels)):
                noisy = self._roll_out(clone, noise, rank, runtime, simulator)
                episode = noisy.episode + episodes
                episodes = int(episode.max()) + 1
                levels.append(replace(noisy, stage=noisy.stage + rank, episode=episode))
                advance(1)
        ranked = reduce(Demos.followed_by, levels)
        found = super().fit(ranked, runtime)
        summary = {**found.summary, "simulator_steps": ranked.steps}
        if summary["warnings"]:
            summary["warnings"] = [
                "The reward tells noisy rollouts from clean ones little better than chance. Do not "
                "trust it. The clone may be no better than random actions: give more episodes."
            ]
        return Recovery(reward=found.reward, clone=clone, summary=summary)

    def _roll_out(
        self, clone: Policy, noise: float, rank: int, runtime: Runtime, simulator: Simulator
    ) -> Demos:
        task, seed = simulator.task, np.random.SeedSequence([runtime.seed, rank])
        steps = -(-self.steps // self.noise_levels)
        envs = int(np.clip(steps // task.time_limit, _LEAST_ENVS, _MOST_ENVS))
        rng = np.random.default_rng(seed)
        random_policy = random_actor(task.action_space, rng)
        # Noise that never rests would make any stillness look good, such as a frozen pose.
        renewal = np.geomspace(1, 1 / _LONGEST_HOLD, envs)
        held = random_policy(np.empty(envs), np.ones(envs, bool))
        with Runner(task, envs, seed, runtime.threads) as runner:

            def act(obs: np.ndarray, _: int) -> np.ndarray:
                actions, disturbed = clone.act(obs), rng.random(envs) < noise
                renewed = rng.random(envs) < renewal
                held[renewed] = random_policy(obs, runner.starts)[renewed]
                actions[disturbed] = held[disturbed]
                return actions

            return as_demos(runner.collect(act, -(-steps // envs)), task)
