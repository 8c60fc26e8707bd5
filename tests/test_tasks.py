"""Whatever stands for a task gives the steps of its single environment, or a clear error."""

import pickle
import threading
from functools import partial

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv
from toys import COUNTER, Counter

from onlooker import OnlookerError
from onlooker.demos.spaces import flatten
from onlooker.irl.envs.actors import random_actor
from onlooker.irl.envs.batched import BatchedEnvs
from onlooker.irl.envs.rollout import Runner
from onlooker.irl.envs.task import Task


def roll(task, n_envs=3, length=12):
    actor = random_actor(task.action_space, 0)
    with Runner(task, n_envs, 5) as runner:
        return runner.collect(lambda obs, _: actor(obs, None), length)


def table(rollout):
    return np.column_stack([*rollout.transitions[:4], rollout.truncated, rollout.true_rewards])


def lengths(task, length=30):
    with Runner(task, 1, 0) as runner:
        rollout = runner.collect(lambda *_: -np.ones((1, 1)), length)
    assert not rollout.transitions.terminated.any()
    return set(np.diff([-1, *np.flatnonzero(rollout.truncated)]))


def pendulum(g=10.0):
    return gym.make("Pendulum-v1", g=g, max_episode_steps=5)


class Pendulum(Counter):
    """Has the name of a registered task."""


class Echo(gym.Env):
    """Shows `observation`, and keeps the actions that it got."""

    def __init__(self, observation_space=None, action_space=None, observation=None):
        self.observation_space = observation_space or spaces.Box(-9, 9, (2,))
        self.action_space = action_space or spaces.Discrete(2)
        self.observation = observation

    def reset(self, *, seed=None, options=None):
        return np.zeros(self.observation_space.shape, int), {}

    def step(self, action):
        assert self.action_space.contains(action)
        shown = np.ravel(action) if self.observation is None else self.observation
        return shown, np.array([1]), False, False, {}


class Alarm(Counter):
    def step(self, action):
        obs, reward, terminated, _, info = super().step(action)
        return obs, reward, terminated, self.age == 7, info


HEAVY = pendulum(13.0)
gym.register("Alarm-v0", Alarm, max_episode_steps=9)
gym.register("Inner-v0", lambda: wrappers.TimeLimit(Counter(), 3), max_episode_steps=6)


@pytest.mark.parametrize(
    ("source", "env_kwargs"),
    [
        (HEAVY, {}),
        ("test_tasks:HEAVY", {}),
        (pendulum, {"g": 13.0}),
        ("test_tasks:pendulum", {"g": 13.0}),
        (partial(pendulum, 13.0), {}),
        (lambda: pendulum(13.0), {}),
        (
            lambda g: Task.of("Pendulum-v1", {"env_kwargs": {"g": g}, "max_episode_steps": 5}),
            {"g": 13},
        ),
    ],
)
def test_every_source_gives_the_steps_of_the_id(source, env_kwargs):
    expected = table(roll(Task("Pendulum-v1", {"env_kwargs": {"g": 13}, "max_episode_steps": 5})))
    task = Task.of(source, {"env_kwargs": env_kwargs})
    assert task.source is source and task.time_limit == 5
    for each in (task, pickle.loads(cloudpickle.dumps(task)), Task(task, {"batched": False})):
        assert each.name == task.name
        np.testing.assert_array_equal(table(roll(each)), expected)


def test_a_name_in_a_module_is_its_own_unless_it_is_registered():
    assert Task("test_tasks:Pendulum").observation_space.shape == (1,)
    with pytest.warns(UserWarning, match="latest version"):
        assert Task("test_tasks:Alarm").time_limit == 9
    with pytest.raises(OnlookerError, match="Cannot import test_tasks:absent"):
        Task("test_tasks:absent")


def test_a_task_keeps_the_settings_that_are_not_given_anew():
    task = Task("Pendulum-v1", {"env_kwargs": {"g": 3}})
    assert Task.of(task, {"batched": True}) is task
    short = Task.of(task, {"max_episode_steps": 4})
    assert short.origin.env_kwargs == {"g": 3}
    assert repr(short) == "Task('Pendulum-v1', time_limit=4)"


def test_the_users_object_is_left_alone_and_closures_follow_the_copy():
    class Watched(Counter):
        def close(self):
            closed.append(self)

    closed, inner = [], Watched()
    inner.reset()
    env = wrappers.TransformReward(inner, lambda _: 100.0 * inner.age)
    rollout = roll(Task(env, {"max_episode_steps": 3}))
    assert inner.age == 0 and closed and inner not in closed
    assert (rollout.true_rewards == 100 * rollout.transitions.next_observations[:, 0]).all()


@pytest.mark.parametrize("batched", [True, False])
def test_an_edited_model_reaches_the_copies(batched):
    env = gym.make("Hopper-v5")
    env.unwrapped.model.opt.gravity[2] = 50
    task = pickle.loads(cloudpickle.dumps(Task(env, {"batched": batched})))
    assert task.name.startswith("Hopper-v5#")
    assert task.source.unwrapped.model.opt.gravity[2] == 50
    with Runner(task, 1, 0) as runner:
        rising = runner.collect(lambda *_: np.zeros((1, 3)), 5).transitions.next_observations
    assert rising[-1, 6] == pytest.approx(50 * 5 * 0.008, abs=0.05)


def test_what_a_constructor_can_make_again_need_not_be_copied():
    class Engine(Counter, gym.utils.EzPickle):
        def __init__(self):
            gym.utils.EzPickle.__init__(self)
            super().__init__()
            self.lock, self.mass = threading.Lock(), 1

    (env := Engine()).mass = 2
    made = Task(env).make().unwrapped
    assert made.mass == 2 and made.lock is not env.lock


def test_bad_sources_are_refused():
    locked, shared = Counter(), Counter()
    locked.lock, shared.close = threading.Lock(), pytest.fail
    for source, settings, message in [
        (locked, {}, "cannot be copied.*Pass a factory"),
        (Counter(), {"env_kwargs": {"a": 1}}, "already made"),
        (lambda: wrappers.TimeLimit(shared, 3), {}, "same environment twice"),
        (lambda: None, {}, "returned NoneType, which is no environment"),
        (lambda: 1 / 0, {}, "division by zero. Fix its factory"),
        (Counter, {"env_kwargs": {"a": 1}}, "unexpected keyword argument 'a'"),
        (3, {}, "A task is a Gymnasium id.*not int"),
    ]:
        with pytest.raises(OnlookerError, match=message):
            Task(source, settings)


def test_names_tell_tasks_apart_and_do_not_depend_on_an_episode():
    def sources():
        used = gym.make("Pendulum-v1")
        used.reset()
        used.step([1.0])
        edited = gym.make("Pendulum-v1")
        edited.unwrapped.m = 2.0
        return [
            used,
            edited,
            pendulum,
            gym.make("Pendulum-v1", g=3),
            lambda: gym.make("Pendulum-v1", g=np.random.default_rng().uniform(8, 12)),
            *(lambda g=g: pendulum(g) for g in (1, 2)),
            wrappers.TransformReward(pendulum(), lambda r: r),
            wrappers.TransformReward(pendulum(), lambda r: -r),
            wrappers.ClipReward(pendulum(), -1, 0),
            wrappers.ClipReward(pendulum(), -2, 0),
        ]

    names = [Task(source).name for source in sources()]
    assert names == [Task(source).name for source in sources()]
    assert len(set(names)) == len(names)
    assert names[0] == "Pendulum-v1" and names[2] == "test_tasks:pendulum"
    assert names[-1].startswith("ClipReward(Pendulum-v1)#")


def test_only_a_bare_hopper_is_taken_for_hopper():
    patched = gym.make("Hopper-v5")
    patched.unwrapped.control_cost = lambda action: 0.0
    for source, is_bare in [
        (gym.make("Hopper-v5"), True),
        (lambda: gym.make("Hopper-v5"), True),
        (wrappers.ClipReward(gym.make("Hopper-v5"), 0, 1), False),
        (patched, False),
        (HopperEnv, False),
    ]:
        task = Task(source)
        assert (task.name == "Hopper-v5") == isinstance(task.open(1, 0), BatchedEnvs) == is_bare


@pytest.mark.parametrize(
    ("source", "setting", "expected"),
    [
        ("Inner-v0", None, 3),
        ("Inner-v0", 5, 5),
        (wrappers.ClipAction(wrappers.TimeLimit(Counter(), 6)), None, 6),
        (wrappers.ClipAction(wrappers.TimeLimit(Counter(), 6)), 9, 9),
        (gym.make(COUNTER), 2, 2),
        (gym.make(COUNTER), 9, 9),
        (Counter, 5, 5),
    ],
)
def test_the_time_limit_is_the_one_that_holds(source, setting, expected):
    task = Task(source, {"max_episode_steps": setting})
    assert lengths(task) == {task.time_limit} == {expected}
    env = task.make()
    env.reset()
    assert [env.step([-1])[3] for _ in range(expected)] == [False] * (expected - 1) + [True]


def test_a_tasks_own_truncation_is_kept_and_a_clash_is_pointed_out(caplog):
    assert lengths(Task("Alarm-v0")) == {7} and not caplog.text
    assert lengths(Task("Alarm-v0", {"max_episode_steps": 20})) == {7}
    assert caplog.text.count("by itself, before max_episode_steps=20") == 1
    Task(Alarm)
    assert "cut after 1000 steps, even if it would truncate them later" in caplog.text


def test_running_normalisers_are_pointed_out(caplog):
    Task(lambda: wrappers.NormalizeObservation(pendulum()))
    assert "running statistics" in caplog.text


@pytest.mark.parametrize("space", [spaces.MultiBinary((2, 1)), spaces.Box(-1, 1, (2,), int)])
def test_whole_actions_are_logged_as_the_task_got_them(space):
    task = Task(partial(Echo, action_space=space))
    steps = roll(task, length=40).transitions
    assert (steps.actions == steps.next_observations).all()
    assert set(steps.actions.ravel()) >= {0, 1}


def test_a_fraction_is_rounded_for_an_integer_box():
    with Runner(Task(partial(Echo, action_space=spaces.Box(-3, 3, (2,), int))), 1, 0) as runner:
        steps = runner.collect(lambda *_: np.array([[0.9, -1.6]]), 1).transitions
    assert steps.next_observations.tolist() == steps.actions.tolist() == [[1, -2]]


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (spaces.Box(0, 1, (3,)), np.ones(1), r"shape \(1,\), but its space \(3,\)"),
        (spaces.Box(0, 1, (2, 3)), np.ones((3, 2)), r"shape \(3, 2\)"),
        (spaces.Discrete(3), 3, "outside its space"),
        (spaces.MultiDiscrete([2, 2]), [0, -1], "outside its space"),
    ],
)
def test_observations_that_do_not_fit_their_space_are_refused(space, observation, message):
    with pytest.raises(OnlookerError, match=message):
        roll(Task(partial(Echo, space, observation=observation)))


@pytest.mark.parametrize("name", ["Hopper-v5", "Ant-v5"])
def test_a_methods_task_has_the_dynamics_and_nothing_of_the_reward(name):
    true = Task(name, {"max_episode_steps": 5})
    task = Task.of(true.unpaid(), {"true_reward": "toys:first_action"})
    ours, theirs = roll(task), roll(true)
    np.testing.assert_array_equal(table(ours)[:, :-1], table(theirs)[:, :-1])
    assert theirs.true_rewards.all() and not ours.true_rewards.any()
    kept = {key for key in theirs.transitions.info if not key.startswith("reward_")}
    assert "x_velocity" in kept and ours.transitions.info.keys() == kept
    envs, env = task.open(1, 0), Task.of(task.source).make()
    envs.reset()
    env.reset(seed=0)
    action = np.ones(task.action_space.shape)
    _, reward, _, _, info = env.unwrapped.step(action)
    assert envs.step(action[None]).rewards == reward == 0 and info.keys() == kept


def test_a_methods_task_hides_episode_statistics_and_listed_rewards():
    lake = partial(gym.make, "FrozenLake-v1", max_episode_steps=1)
    env = Task(lambda: wrappers.RecordEpisodeStatistics(lake())).unpaid().make()
    env.reset(seed=0)
    assert env.step(0)[4].keys() == {"prob"}
    listed = lake().unwrapped.P[14][2]
    assert any(reward for _, _, reward, _ in listed)
    assert env.unwrapped.P[14][2] == [(p, state, 0, ends) for p, state, _, ends in listed]
    assert not hasattr(Task(wrappers.StickyAction(lake(), 0.5)).unpaid().make(), "P")


def test_a_factorys_name_ignores_a_global_that_it_does_not_read(monkeypatch):
    def name():
        return Task(lambda: gym.wrappers.ClipAction(gym.make("Pendulum-v1"))).name

    before = name()
    monkeypatch.setitem(globals(), "make", 5)
    assert name() == before


@pytest.mark.parametrize("name", ["Reacher-v5", "Pendulum-v1", "toys:Lamps-v0", "toys:Choice-v0"])
def test_add_timestep_ends_each_observation_with_the_share_of_the_limit(name):
    rows = []
    for timed in (False, True):
        task = Task(name, {"max_episode_steps": 4, "add_timestep": timed})
        act = random_actor(task.action_space, 0)
        with Runner(task, 1, 0) as runner:
            rows.append(runner.collect(lambda obs, _, act=act: act(obs, None), 6).transitions)
    np.testing.assert_array_equal(rows[1].observations[:, :-1], rows[0].observations)
    assert (4 * rows[1].observations[:, -1]).tolist() == [0, 1, 2, 3, 0, 1]
    assert (4 * rows[1].next_observations[:, -1]).tolist() == [1, 2, 3, 4, 1, 2]
    with task.make() as env:
        env.reset(seed=0)
        observation = env.step(env.action_space.sample())[0]
    assert task.observation_space.contains(observation)
    assert flatten(task.observation_space, observation)[0, -1] == 0.25
