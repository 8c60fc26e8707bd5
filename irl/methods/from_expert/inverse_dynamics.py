"""Actions for demos of states alone, as in behavioural cloning from observation (Torabi, 2018).

A model p(a | s, s′) is fitted to steps whose actions are known, and names the expert's. The clone
of those then acts, which brings the next round's steps nearer to the expert's.
"""

from dataclasses import replace
from functools import reduce

import numpy as np
from gymnasium import spaces

from ....demos.demos import Demos
from ...envs.actors import Actor, random_actor
from ...envs.rollout import Rollout, Runner, as_demos
from ...models.action_units import ActionUnits
from ...runtime import Runtime, limit_threads, progress
from ..base import Simulator
from ..cloning import Cloner

_ENVS = 8
_HIDDEN = (128, 128)
_EPOCHS = 12  # of the model in each round, at most
_NOISE = 0.25  # of the clone's continuous actions, in half their range


def with_inferred_actions(
    expert: Demos, simulator: Simulator, runtime: Runtime, rounds: int, steps: int
) -> Demos:
    """`steps` in the simulator are over all `rounds`."""
    task, rng = simulator.task, np.random.default_rng([runtime.seed, 2])
    actor, model = random_actor(task.action_space, rng), None
    seen: list[Demos] = []
    asked = _of_pairs(expert).observations
    with limit_threads(1), progress("Inferring the expert's actions", rounds) as advance:
        for number in range(rounds):
            seed = np.random.SeedSequence([runtime.seed, 2, number])
            first = int(seen[-1].episode.max()) + 1 if seen else 0
            with Runner(task, _ENVS, seed, runtime.threads, first) as runner:
                rollout = _collect(runner, actor, -(-steps // rounds // _ENVS))
            own = replace(as_demos(rollout, task), rewards=None)
            seen.append(_of_pairs(replace(own, actions=own.transitions().actions, clipped=True)))
            known = reduce(Demos.followed_by, seen)
            if model is None:
                model = Cloner(known, runtime.seed, _HIDDEN)
            model.fit(known, max_rounds=_EPOCHS)
            actions = model.policy().act(asked)
            labelled = replace(expert, actions=actions, clipped=False)
            cloner = Cloner(labelled, runtime.seed)
            cloner.fit(labelled, max_rounds=50)
            clone = cloner.policy()
            if not clone.discrete:
                clone.log_std[:] = np.log(_NOISE * ActionUnits.of(task.action_space, clone).scale)
            actor = clone.actor(True, rng)
            advance(1)
    return labelled


def _collect(runner: Runner, actor: Actor, length: int) -> Rollout:
    return runner.collect(lambda obs, _: actor(obs, runner.starts), length)


def _of_pairs(steps: Demos) -> Demos:
    """Whose observations are a state and its change."""
    obs, next_obs = (x.astype(np.float32) for x in (steps.observations, steps.next_observations))
    pairs = np.hstack([obs, next_obs - obs])
    space = spaces.Box(-np.inf, np.inf, pairs.shape[1:])
    return replace(steps, observations=pairs, next_observations=pairs, observation_space=space)
