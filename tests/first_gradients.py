"""Gradients that release 0.1.0 (commit 8ffe8d7) derived by hand, each on one fixed batch.

    PYTHONPATH=FOLDER python tests/first_gradients.py

writes them to first_gradients.safetensors, where FOLDER holds that release's package. A case keeps
the checkpoint before one step, and Adam's first moments after it: a tenth of the gradients.
"""

from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from gymnasium import spaces
from safetensors.numpy import load_file, save_file
from toys import DIALS, LAMPS, TARGET

from onlooker import Demos, Policy
from onlooker.irl.envs.rollout import Runner
from onlooker.irl.envs.task import Task
from onlooker.irl.learners import find_learner
from onlooker.irl.methods.cloning import Cloner
from onlooker.irl.offline import find_offline_method
from onlooker.irl.runtime import Runtime

FILE = Path(__file__).with_suffix(".safetensors")

_REPLAY = {
    "n_envs": 2,
    "train_freq": 16,
    "gradient_steps": 1,
    "batch_size": 24,
    "net_arch": (8, 6),
    "gamma": 0.9,
    "critic_penalty": 0.1,
    "max_grad_norm": 1e9,
}
_ENTROPY = {"ent_coef": 0.2}
_TASKS = {"box": (TARGET, {}), "discrete": (DIALS, _ENTROPY)}
_TRUNKS = {
    "joint-ddpg": ("joint-ddpg", {"critic_weight": 3}),
    "alternating-ddpg": ("joint-ddpg", {"critic_weight": 3, "alternate": True}),
    "recurrent-ddpg": ("recurrent-ddpg", {"window": 4, "memory_units": 3}),
}
LEARNERS = {
    "double-dqn": ("double-dqn", DIALS, {}),
    "ddpg-pixels": ("ddpg", LAMPS, {**_ENTROPY, "net_arch": (4,), "train_freq": 4}),
    **{f"ddpg-{kind}": ("ddpg", *how) for kind, how in _TASKS.items()},
    **{
        f"{label}-{kind}": (name, task, own | more)
        for label, (name, own) in _TRUNKS.items()
        for kind, (task, more) in _TASKS.items()
    },
    **{
        f"{name}-{kind}": (name, task, {**_ENTROPY, "max_ratio": 1.2})
        for name in ("off-policy-ac", "replay-a2c")
        for kind, (task, _) in _TASKS.items()
    },
}
LEARNER_RATE = 0.01  # not zero, since later losses of a step see what the earlier ones changed

# The fourth step has the smoothness penalty, and here the hypergradient too.
OFFLINE_STEP = 4
_CRITICS = {"net_arch": (6, 5), "batch_size": 24, "n_critics": 3, "lipschitz": 0.05}
_TUNING = {"warmup": 0.5, "hyper_steps": 1}
OFFLINE = {
    f"{name}-{kind}": (name, kind == "categorical", _CRITICS | own)
    for name, own in (
        ("klac", {}),
        ("bopah", {**_TUNING, "n_centers": 2}),
        ("bopah-single", _TUNING),
    )
    for kind in ("gaussian", "categorical")
}


def agent_of(case, device="cpu"):
    name, task, own = LEARNERS[case]
    return find_learner(name)[1](**_REPLAY | own).start(Task(task), Runtime(device=device), None)


def improver_of(case, prepare=lambda problem: problem):
    """On a random log, and from a random clone, so that no fitting comes into it."""
    name, discrete, settings = OFFLINE[case]
    settings = settings | ({"model_steps": 0} if "bopah" in name else {})
    rng, rows = np.random.default_rng(0), np.arange(100)
    space = spaces.MultiDiscrete([2, 3]) if discrete else spaces.Box(-1, 1, (2,))
    obs = rng.normal(size=(101, 3)).astype(np.float32)
    actions = rng.integers([2, 3], size=(100, 2)) if discrete else rng.normal(0, 0.8, (100, 2))
    demos = Demos(
        observations=obs[:-1],
        actions=actions if discrete else actions.astype(np.float32),
        next_observations=obs[1:],
        rewards=rng.normal(size=100),
        has_next=np.ones(100, bool),
        terminated=rows % 20 == 9,
        truncated=rows % 20 == 19,
        episode=rows // 10,
        stage=np.zeros(100, int),
        observation_space=spaces.Box(-9, 9, (3,)),
        action_space=space,
    )
    clone = Policy.create(demos.observation_space, space, rng, settings["net_arch"])
    clone.network.parameters[:] = rng.normal(0, 0.3, len(clone.network.parameters))
    method = find_offline_method(name)[1](**settings)
    with patch.multiple(Cloner, fit=lambda *_: 0, policy=lambda _: clone):
        return method.start(prepare(method.problem(demos, 0)), 2 * OFFLINE_STEP, 0)


@cache
def stored(case, part):
    """The arrays "before" or "after" the step."""
    prefix = f"{case}/{part}/"
    return {k.removeprefix(prefix): v for k, v in load_file(FILE).items() if k.startswith(prefix)}


def outcome(state):
    """The gradients, and the targets and weights that follow from the step."""
    return {
        name: (array[0] if name.endswith(".moments") else array).copy()
        for name, array in state.items()
        if name.endswith((".moments", ".target", "coefficients"))
    }


def assert_same_step(state, case):
    found, expected = outcome(state), stored(case, "after")
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        size = np.abs(array).max()
        assert size > 0, name
        np.testing.assert_allclose(found[name], array, rtol=1e-3, atol=1e-4 * size, err_msg=name)


def _freeze_learner(case):
    agent, rng = agent_of(case), np.random.default_rng(0)
    with Runner(Task(LEARNERS[case][1]), 2, np.random.SeedSequence(0)) as runner:
        agent.advance(runner, lambda rollout: rollout.true_rewards, 1.0)
    agent.replay._columns["terminated"][::3] = True
    for network in [*(t.network for t in agent.trainers.values()), *agent.targets.values()]:
        network.parameters += rng.normal(0, 0.3, len(network.parameters))
    before = {name: array.copy() for name, array in agent.state().items()}
    agent._learn(np.random.default_rng(1), LEARNER_RATE)
    return before, outcome(agent.state())


def _freeze_offline(case):
    improver, rng = improver_of(case), np.random.default_rng(0)
    moved = ("actor", ".advantage", ".v", ".target")
    before = {name: array for name, array in improver.arrays().items() if name.endswith(moved)}
    for array in before.values():
        array += rng.normal(0, 0.3, len(array))
    before = {name: array.copy() for name, array in before.items()}
    improver.advance(OFFLINE_STEP - 1, OFFLINE_STEP)
    return before, outcome(improver.arrays())


if __name__ == "__main__":
    arrays = {
        f"{case}/{part}/{name}": np.ascontiguousarray(array)
        for cases, freeze in ((LEARNERS, _freeze_learner), (OFFLINE, _freeze_offline))
        for case in cases
        for part, state in zip(("before", "after"), freeze(case), strict=True)
        for name, array in state.items()
    }
    save_file(arrays, FILE, {"release": "0.1.0", "commit": "8ffe8d7"})
