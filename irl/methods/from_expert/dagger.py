"""Dataset aggregation (Ross, Gordon and Bagnell, 2011).

The clone acts, the expert says what it would have done at each step, and the clone is fitted again
to all that it has been shown. The demos stand in for the first round, which is the expert's.
"""

from dataclasses import field, replace
from typing import Any, ClassVar

import numpy as np

from ....demos.demos import Demos
from ....demos.spaces import clip_actions, column_order
from ...envs.rollout import Runner, as_demos
from ...models.policy import Policy
from ...models.user_networks import check_network_settings
from ...runtime import Runtime, limit_threads, progress
from ...settings import Count, Layers, Positive, UserClass, settings_class
from ..base import Needs, Recovery, Simulator
from ..cloning import Cloner

_ENVS = 8
_ROUNDS_OF_A_REFIT = 15
_HELD_OUT_STRIDE, _LEAST_SHOWN = 10, 5


@settings_class
class DAgger:
    needs: ClassVar[Needs] = Needs(simulator=True, expert=True)
    makes_reward: ClassVar[bool] = False

    steps: Count = 100_000  # at most; each is one query of the expert
    rounds: Count = 10
    net_arch: Layers = (64, 64)
    learning_rate: Positive = 3e-3
    norm_obs: bool = True
    policy_net: UserClass | None = None  # an nn.Module of your own, in place of net_arch's
    policy_net_kwargs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_network_settings("policy_net", self.policy_net, self.policy_net_kwargs)

    def fit(self, demos: Demos, runtime: Runtime, simulator: Simulator) -> Recovery:
        assert simulator.expert is not None
        dataset = replace(demos.by_stage()[-1], features=None, feature_names=())
        space = simulator.task.observation_space
        if (order := column_order(space, dataset.observation_space)) is not None:
            rows = {n: getattr(dataset, n)[:, order] for n in ("observations", "next_observations")}
            dataset = replace(dataset, observation_space=space, **rows)
        # An expert that cannot answer shows before any training.
        simulator.expert.actor()(dataset.observations[:1], np.ones(1, bool))
        cloner, ask = Cloner.for_settings(self, dataset, runtime), simulator.expert.actor()
        rounds = min(self.rounds, self.steps)
        envs = min(_ENVS, self.steps // rounds)
        length, seed = self.steps // (rounds * envs), np.random.SeedSequence(runtime.seed)
        first = int(dataset.episode.max()) + 1
        runner = Runner(simulator.task, envs, seed, runtime.threads, first, self.steps)

        def labelled_round(policy: Policy) -> Demos:
            labels = []

            def act(obs: np.ndarray, _: int) -> np.ndarray:
                labels.append(ask(obs, runner.starts))
                return policy.act(obs)

            rolled_out = as_demos(runner.collect(act, length), simulator.task)
            actions = np.stack(labels, axis=1).reshape(rolled_out.actions.shape)
            return replace(
                rolled_out,
                actions=clip_actions(dataset.action_space, actions) if dataset.clipped else actions,
            )

        with limit_threads(1), runner, progress("Training dagger", rounds) as advance:
            cloner.fit(dataset, self.learning_rate, held_episodes=held_out_episodes(dataset, first))
            for number in range(1, rounds + 1):
                new = labelled_round(cloner.policy())
                new_loss = cloner.loss(cloner.examples(new))
                dataset = dataset.followed_by(new)
                most = {} if number == rounds else {"max_rounds": _ROUNDS_OF_A_REFIT}
                held = held_out_episodes(dataset, first)
                loss = cloner.fit(dataset, self.learning_rate, held_episodes=held, **most)
                row = {"steps": number * envs * length, "new_loss": new_loss, "held_out_loss": loss}
                simulator.log(row, cloner.policy())
                advance(1)
        return Recovery(clone=cloner.policy(), summary={"simulator_steps": rounds * envs * length})


def held_out_episodes(dataset: Demos, first_own: int) -> list[int]:
    """Every tenth of the demos and of the policy's, so that no later round trains on one."""
    ids = np.unique(dataset.episode)
    shown, own = ids[ids < first_own], ids[ids >= first_own]
    held = shown[::_HELD_OUT_STRIDE] if len(shown) >= _LEAST_SHOWN else shown[:0]
    return [*held.tolist(), *own[(own - first_own) % _HELD_OUT_STRIDE == 0].tolist()]
