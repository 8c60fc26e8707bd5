"""Disturbance-based reward extrapolation (Brown, Goo and Niekum, 2019).

A clone of the demonstrator plays with a share ε of random actions. More noise is taken to be worse,
which ranks the rollouts with no labels, and `trex` is fitted to that ranking. The reward does not
see the action, in which it would find the noise itself and not the harm that it does.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import ClassVar

import numpy as np

from ....demos.demos import Demos
from ....errors import OnlookerError
from ...envs.actors import random_actor
from ...envs.rollout import Runner, as_demos
from ...models.policy import Policy
from ...runtime import Runtime, limit_threads, progress
from ...settings import check_positive, check_range
from ..base import Needs, Recovery, Simulator
from ..from_expert.bc import BC
from .trex import TREX

_LEAST_ENVS, _MOST_ENVS = 5, 50
_LONGEST_HOLD = 100  # mean steps for which one random action is kept


@dataclass(frozen=True, kw_only=True)
class DREX(TREX):
    needs: ClassVar[Needs] = Needs(simulator=True)

    steps: int = 330_000  # over all levels
    noise_levels: int = 11  # evenly spaced, from ε = 1 to ε = 0
    sparsity: float = 0.3
    state_only: bool = True

    def __post_init__(self) -> None:
        check_positive(self, ["steps"])
        check_range(self, ["noise_levels"], 2, 1000)
        if self.ranking:
            raise OnlookerError(
                "drex ranks by noise. For a ranking of your own, use --method trex."
            )
        super().__post_init__()

    def fit(self, demos: Demos, runtime: Runtime, simulator: Simulator) -> Recovery:  # type: ignore[override]
        clone = BC().fit(demos, runtime).clone
        assert clone is not None
        levels = []
        with limit_threads(1), progress("Playing noisy clones", self.noise_levels) as advance:
            episodes = 0
            for rank, noise in enumerate(np.linspace(1, 0, self.noise_levels)):
                played = self._play(clone, noise, rank, runtime, simulator)
                episode = played.episode + episodes
                episodes = int(episode.max()) + 1
                levels.append(replace(played, stage=played.stage + rank, episode=episode))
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

    def _play(
        self, clone: Policy, noise: float, rank: int, runtime: Runtime, simulator: Simulator
    ) -> Demos:
        task, seed = simulator.task, np.random.SeedSequence([runtime.seed, rank])
        steps = -(-self.steps // self.noise_levels)
        envs = int(np.clip(steps // task.time_limit, _LEAST_ENVS, _MOST_ENVS))
        rng = np.random.default_rng(seed)
        aimless = random_actor(task.action_space, rng)
        # Noise that never rests would make any stillness look good, such as a frozen pose.
        renewal = np.geomspace(1, 1 / _LONGEST_HOLD, envs)
        wild = aimless(np.empty(envs), np.ones(envs, bool))
        with Runner(task, envs, seed, runtime.threads) as runner:

            def act(seen: np.ndarray, _: int) -> np.ndarray:
                actions, disturbed = clone.act(seen), rng.random(envs) < noise
                renewed = rng.random(envs) < renewal
                wild[renewed] = aimless(seen, runner.starts)[renewed]
                actions[disturbed] = wild[disturbed]
                return actions

            return as_demos(runner.collect(act, -(-steps // envs)), task)
