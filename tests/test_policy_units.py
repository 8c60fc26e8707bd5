"""The units of observations, actions and rewards do not matter to cloning or on-policy learning."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import onlooker
from onlooker.irl.envs.rollout import Runner
from onlooker.irl.envs.task import Task, TaskSettings
from onlooker.irl.learners import find_learner
from onlooker.irl.learners.advantages import ReturnScale
from onlooker.irl.methods.from_expert.bc import BC
from onlooker.irl.models.action_units import ActionUnits
from onlooker.irl.models.normalizer import Normalizer
from onlooker.irl.runtime import Runtime

GOALS = np.linspace(-1, 1, 21, dtype=np.float32)[:, None]
ORDINARY = (1, 0)


class Echo(gym.Env):
    """Rewards answering a number with half of it. Each quantity has a unit and an offset."""

    def __init__(self, obs=ORDINARY, action=ORDINARY, reward=ORDINARY, bounded=True):
        self.obs, self.action, self.reward = obs, action, reward
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,))
        reach = action[0] if bounded else np.inf
        self.action_space = spaces.Box(action[1] - reach, action[1] + reach, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show(), {}

    def step(self, action):
        error = (float(action[0]) - self.action[1]) / self.action[0] - self.goal / 2
        return self._show(), self.reward[1] - self.reward[0] * error**2, False, False, {}

    def _show(self):
        self.goal = self.np_random.uniform(-1, 1)
        return np.array([self.obs[1] + self.obs[0] * self.goal], np.float32)


gym.register("Echo-v0", Echo, max_episode_steps=16)


def error_of(policy, obs=ORDINARY, action=ORDINARY, **_):
    answers = (policy.act(obs[1] + obs[0] * GOALS) - action[1]) / action[0]
    return np.abs(answers - GOALS / 2).mean()


def agent_for(name="ppo", init=None, **units):
    task = Task("Echo-v0", TaskSettings(env_kwargs=units))
    own = {"ppo": {"batch_size": 64, "n_epochs": 4}, "pg": {"batch_size": 64}}.get(name, {})
    learner = find_learner(name)[1](
        n_envs=4, n_steps=64, gamma=0.5, net_arch=(8,), learning_rate=0.01, **own
    )
    return task, learner.start(task, Runtime(), init)


def trained(name="ppo", init=None, updates=6, **units):
    task, agent = agent_for(name, init, **units)
    with Runner(task, 4, np.random.SeedSequence(0)) as runner:
        for update in range(updates):
            agent.advance(runner, lambda rollout: rollout.true_rewards, 1 - update / updates)
    return agent


@cache
def ordinary_error(name):
    return error_of(trained(name).policy)


def clone_of(gain, obs=ORDINARY, action=ORDINARY, **_):
    rng = np.random.default_rng(0)
    goals = rng.uniform(-1, 1, (10, 50, 1))
    answers = gain * goals + 0.2 * rng.normal(size=goals.shape)
    demos = onlooker.Demos.from_arrays(
        list(obs[1] + obs[0] * goals), list(action[1] + action[0] * answers)
    )
    return BC(net_arch=(8,), n_epochs=5).fit(demos, Runtime()).clone


UNITS = [
    {"obs": (1e-9, 0), "action": (1e9, 0), "reward": (1e-9, 0)},
    {"obs": (1e9, 0), "action": (1e-9, 0), "reward": (1e9, 0)},
    {"obs": (1, 1e4), "action": (10, 1000), "reward": (1, 1e5)},
    {"action": (10, 10)},
]


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("name", ["ppo", "pg", "trpo"])
def test_an_on_policy_learner_learns_as_in_ordinary_units(name, units):
    assert ordinary_error(name) < 0.15  # 0.26 at the start
    assert error_of(trained(name, **units).policy, **units) < ordinary_error(name) + 0.04


@pytest.mark.parametrize("units", [*UNITS, {"action": (1e-6, 0), "bounded": False}])
def test_ppo_improves_a_clone_in_any_units(units):
    clone = clone_of(0.1, **units)
    assert error_of(clone, **units) == pytest.approx(error_of(clone_of(0.1)), abs=0.005)
    assert error_of(clone, **units) > 0.18
    assert error_of(trained(init=clone, **units).policy, **units) < 0.09


def test_a_checkpoint_keeps_its_units_and_an_older_one_has_the_tasks():
    first, (_, second) = trained(updates=1, **UNITS[2]), agent_for(**UNITS[2])
    second.restore(state := first.state())
    assert second.policy.act(GOALS) == pytest.approx(first.policy.act(GOALS))
    assert second.state()["returns.offset"] == pytest.approx(1e5, rel=1e-4)
    second.restore({name: array for name, array in state.items() if "actions." not in name})
    np.testing.assert_array_equal(second.policy.network.parameters, state["actor"])


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (-0.1, 0.1, (0, 1)),
        (-3, 3, (0, 1)),
        (-10, 10, (0, 10)),
        (0, 4, (2, 2)),
        (0, 1, (0, 1)),
        (-3e38, 3e38, (0, 1)),
        (0, 200, (100, 100)),
        (5, 9, (7, 2)),
        (990, np.inf, (990, 1)),
    ],
)
def test_only_unusual_bounds_change_the_units(low, high, expected):
    assert tuple(ActionUnits.of(spaces.Box(low, high, (1,)))) == expected


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_normaliser_standardises_any_unit_and_does_not_magnify_a_constant(unit):
    rows = np.array([[1, 3, 0], [5, 3, 0]]) * unit
    normalizer = Normalizer.from_arrays(Normalizer.fit(rows).arrays("x"), "x")
    np.testing.assert_allclose(normalizer(rows), [[-1, 0, 0], [1, 0, 0]], atol=0.006)
    moved = normalizer.without_constants()(rows[:1] + unit)[0, 1:]
    assert ((moved > 0.3) & (moved <= 1)).all()


def test_a_normaliser_of_the_first_format_keeps_its_epsilon():
    stored = {
        "x.mean": np.zeros(1),
        "x.variance": np.array([1e-8]),
        "x.constants": np.array([9, 10, 1e-8]),
    }
    assert Normalizer.from_arrays(stored, "x").scale == pytest.approx([2e-8**-0.5])


def test_taking_off_an_offset_keeps_what_ending_early_loses():
    scale, never = ReturnScale(1, 0.5, True), np.zeros(2, bool)
    scale.observe(np.array([999.0, 1001]), never, never)
    ending = scale(np.array([1000.0, 2000]), np.array([False, True]))  # both are worth 2,000
    assert ending.tolist() == [0, 0]
    assert scale(np.array([1001.0]), never[:1]) > 1


@pytest.mark.parametrize(("ends", "terminates", "offset"), [(1, 0, 20), (0, 0, 0), (1, 1, 0)])
def test_what_may_be_a_bonus_for_staying_alive_is_kept(ends, terminates, offset):
    scale = ReturnScale(1, 0.5, True)
    scale.observe(np.array([19.0, 21]), *np.array([[0, ends], [0, terminates]], bool))
    assert scale.state()["returns.offset"] == offset
