"""Dataset aggregation (Ross, Gordon and Bagnell, 2011).

The clone plays, the expert says what it would have done at each step, and the clone is fitted again
to all that it has been shown. The demos stand in for the first round, which the expert would play.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ....demos.demos import Demos
from ....demos.spaces import clip_actions
from ...envs.rollout import Runner, as_demos
from ...models.policy import Policy
from ...runtime import Runtime, limit_threads, progress
from ...settings import check_layers, check_positive
from ..base import Needs, Recovery, Simulator
from ..cloning import Cloner

_ENVS = 8
_ROUNDS_OF_A_REFIT = 15


@dataclass(frozen=True, kw_only=True)
class DAgger:
    needs: ClassVar[Needs] = Needs(simulator=True, expert=True)
    makes_reward: ClassVar[bool] = False

    steps: int = 100_000  # at most; each is one query of the expert
    rounds: int = 10
    net_arch: tuple[int, ...] = (64, 64)
    learning_rate: float = 3e-3

    def __post_init__(self) -> None:
        check_positive(self, ["steps", "rounds", "learning_rate"])
        check_layers(self)

    def fit(self, demos: Demos, runtime: Runtime, simulator: Simulator) -> Recovery:
        assert simulator.expert is not None
        shown = replace(demos.by_stage()[-1], features=None, feature_names=())
        rounds = min(self.rounds, self.steps)
        envs = min(_ENVS, self.steps // rounds)
        length, seed = self.steps // (rounds * envs), np.random.SeedSequence(runtime.seed)
        runner = Runner(simulator.task, envs, seed, runtime.threads, int(shown.episode.max()) + 1)
        cloner, ask = Cloner(shown, runtime.seed, self.net_arch), simulator.expert.actor()

        def labelled_round(policy: Policy) -> Demos:
            labels = []

            def act(seen: np.ndarray, _: int) -> np.ndarray:
                labels.append(ask(seen, runner.starts))
                return policy.act(seen)

            played = as_demos(runner.collect(act, length), simulator.task)
            actions = np.stack(labels, axis=1).reshape(played.actions.shape)
            return replace(
                played,
                actions=clip_actions(shown.action_space, actions) if shown.clipped else actions,
            )

        with limit_threads(1), runner, progress("Training dagger", rounds) as advance:
            cloner.fit(shown, self.learning_rate)
            for number in range(1, rounds + 1):
                new = labelled_round(cloner.policy())
                surprise = cloner.loss(cloner.examples(new))
                shown = shown.followed_by(new)
                most = {} if number == rounds else {"max_rounds": _ROUNDS_OF_A_REFIT}
                loss = cloner.fit(shown, self.learning_rate, **most)
                row = {"steps": number * envs * length, "new_loss": surprise, "held_out_loss": loss}
                simulator.log(row, cloner.policy())
                advance(1)
        return Recovery(clone=cloner.policy(), summary={"simulator_steps": rounds * envs * length})
