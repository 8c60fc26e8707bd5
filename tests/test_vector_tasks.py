"""Vector environments of every autoreset mode, against single environments."""

import pickle
import sys
import types

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers.vector import DictInfoToList, NormalizeReward, TransformReward
from test_tasks import lengths, roll, table
from toys import COUNTER, Counter

from onlooker import OnlookerError
from onlooker.irl.envs.rollout import Runner
from onlooker.irl.envs.task import Task

NEXT, SAME, DISABLED = AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP, AutoresetMode.DISABLED


class Thrifty(Counter):
    """A counter that hands out one buffer."""

    def reset(self, *, seed=None, options=None):
        self.buffer = getattr(self, "buffer", np.zeros(1, np.float32))
        self.buffer[:] = super().reset(seed=seed)[0]
        return self.buffer, {"x_position": 0.0}

    def step(self, action):
        self.buffer[:], *rest = super().step(action)
        return self.buffer, *rest


class Counters(VectorEnv):
    """`Counter-v0` in arrays. As CartPole's, it ignores a mask unless autoreset is disabled."""

    single_observation_space = spaces.Box(0, np.inf, (1,))
    single_action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, n, mode, max_episode_steps=4):
        self.num_envs, self.max_episode_steps = n, max_episode_steps
        self.metadata, self.mode = {"autoreset_mode": mode}, mode
        self.ages, self.ended = np.zeros((n, 1), np.float32), np.zeros(n, bool)

    def reset(self, *, seed=None, options=None):
        mask = options["reset_mask"] if options and self.mode is DISABLED else slice(None)
        self.ages[mask], self.ended[mask] = 0, False
        return self.ages, {}

    def step(self, actions):
        self.ages += 1
        self.ages[self.ended] = 0
        rewards = self.ages[:, 0].copy()
        terminated = (actions[:, 0] > 0) & ~self.ended
        truncated = rewards >= (self.max_episode_steps or np.inf)
        info, self.ended = {"x_position": 10 * rewards}, terminated | truncated
        if self.mode is SAME:
            info = {"final_obs": self.ages.copy(), "final_info": info, **info}
            self.ages[self.ended], self.ended[:] = 0, False
        return self.ages, rewards, terminated, truncated, info


class EnvPoolMixin(Counters):
    """Like EnvPool, it answers a mask with those slots alone, and their ids."""

    def __init__(self, task_id, kind, num_envs, seed, num_threads=0, max_episode_steps=4):
        super().__init__(num_envs, NEXT, max_episode_steps)
        self.config = {"max_episode_steps": max_episode_steps}

    def reset(self, *, seed=None, options=None):
        assert seed is None
        ids = np.flatnonzero(options["reset_mask"]) if options else np.arange(self.num_envs)
        self.ages[ids], self.ended[ids] = 0, False
        return self.ages[ids], {"env_id": ids}


@pytest.fixture
def stand_in(monkeypatch):
    module = types.SimpleNamespace(make=EnvPoolMixin, list_all_envs=lambda: ["Counter-v0"])
    monkeypatch.setitem(sys.modules, "envpool", module)


def thrifty():
    return gym.wrappers.TimeLimit(Thrifty(), 4)


def counter():
    return gym.make(COUNTER)


def vector_task():
    return Task.vector(lambda n, seed: SyncVectorEnv([thrifty] * n), name="counters")


def assert_counts(task, n_envs=3):
    ours = roll(task, n_envs, 25)
    theirs = roll(Task(COUNTER, {"max_episode_steps": task.time_limit}), n_envs, 25)
    assert theirs.truncated.any() and theirs.transitions.terminated.any()
    np.testing.assert_array_equal(table(ours), table(theirs))
    assert ours.transitions.info.keys() == {"x_position"}
    assert (ours.transitions.info["x_position"] == theirs.transitions.info["x_position"]).all()


@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", ["sync", "native"])
@pytest.mark.parametrize("size", [None, 2, 5])
def test_no_step_is_false_and_no_final_observation_is_lost(size, kind, mode, limit):
    def make(n, seed=None):
        if kind == "native":
            return Counters(n, mode)
        return SyncVectorEnv([thrifty] * n, copy=False, autoreset_mode=mode)

    source = make(size) if size else Task.vector(make)
    assert_counts(Task(source, {"max_episode_steps": limit}))


@pytest.mark.parametrize(("mode", "shared"), [(NEXT, True), (NEXT, False), (SAME, True)])
def test_environments_in_other_processes(mode, shared):
    envs = AsyncVectorEnv([counter], shared_memory=shared, autoreset_mode=mode)
    assert_counts(pickle.loads(cloudpickle.dumps(Task(envs))), 2)
    assert envs.reset()[0].tolist() == [[0]]
    envs.close()


def test_single_environments_may_reuse_their_buffer():
    assert_counts(Task(thrifty))


def test_a_fixed_size_gives_the_starts_of_the_id_however_many_are_open():
    task = Task(gym.make_vec("Pendulum-v1", 2))
    with Runner(task, 1, 0):
        np.testing.assert_array_equal(table(roll(task, 5)), table(roll(Task("Pendulum-v1"), 5)))


def test_cartpoles_own_vector_environment_is_right_and_said_to_be_slow(caplog):
    task = Task.vector(lambda n, seed: gym.make_vec("CartPole-v1", n))
    assert task.time_limit == 500 and "slow" in caplog.text
    assert_cartpole(roll(task, 3, 60))


def assert_cartpole(rollout):
    env, ends = gym.make("CartPole-v1").unwrapped, rollout.transitions.terminated
    for obs, action, next_obs, terminated in zip(*rollout.transitions[:4], strict=True):
        env.reset()
        env.state = obs
        expected = env.step(action)
        np.testing.assert_allclose(next_obs, expected[0], atol=1e-5)
        assert terminated == expected[2]
    assert ends.sum() >= 3 and (rollout.true_rewards == 1).all()
    _, first, counts = np.unique(rollout.episode, return_index=True, return_counts=True)
    assert np.abs(rollout.transitions.observations[first]).max() <= 0.05
    assert ends[first + counts - 1].sum() == ends.sum()


def test_vector_wrappers_apply_and_those_with_a_memory_get_their_own_resets(caplog):
    doubled = Task(TransformReward(SyncVectorEnv([counter] * 2), lambda r: 2 * r))
    assert (roll(doubled).true_rewards == 2 * roll(Task(COUNTER)).true_rewards).all()
    assert not caplog.text
    scaled = Task(NormalizeReward(SyncVectorEnv([counter] * 2)))
    assert (table(roll(scaled))[:, :-1] == table(roll(Task(COUNTER)))[:, :-1]).all()
    assert "slow" in caplog.text
    assert_counts(Task(DictInfoToList(SyncVectorEnv([counter]))))


def test_a_longer_time_limit_holds_or_is_refused():
    assert lengths(Task(vector_task(), {"max_episode_steps": 9})) == {9}
    with pytest.raises(OnlookerError, match="ends its episodes after 4 steps"):
        Task(Counters(2, SAME), {"max_episode_steps": 9})


def test_cutting_every_slot_for_the_sake_of_one_is_pointed_out(caplog):
    with Runner(Task(Counters(2, SAME, None)), 2, 0) as runner:
        rollout = runner.collect(lambda _, t: np.array([[-1], [t == 3]]), 1001)
    assert np.flatnonzero(rollout.truncated).tolist() == [999, 2000]
    assert not rollout.transitions.observations[[1000, 2001]].any()
    assert "the others were cut too" in caplog.text


@pytest.mark.parametrize("mode", AutoresetMode)
def test_one_slot_serves_as_a_single_environment(mode):
    ours, theirs = Task(Counters(3, mode)).make(), counter()
    for seed, actions in [(0, [-1, 1]), (None, [-1] * 4), (None, [-1]), (None, [1])]:
        assert ours.reset(seed=seed)[0] == theirs.reset(seed=seed)[0]
        for action in np.array(actions, np.float32)[:, None]:
            assert ours.step(action)[:4] == theirs.step(action)[:4]


def test_a_function_may_return_a_vector_task():
    task = Task("test_vector_tasks:vector_task")
    assert task.name == task.source == "test_vector_tasks:vector_task"
    assert_counts(task)


def test_vector_environments_that_would_be_misread_are_refused():
    class Careless(Counters):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    shared = Counters(2, SAME)
    for factory, message in [
        (lambda n, seed: Counters(n, None), "does not say when it resets"),
        (lambda n, seed: Careless(n, DISABLED), "outside the mask"),
        (lambda n, seed: shared, "same environment twice"),
        (lambda n, seed: counter(), "Return a gymnasium.vector.VectorEnv"),
        (lambda n, seed: AsyncVectorEnv([thrifty], autoreset_mode=SAME), "reuses its"),
        (shared, r"takes a function of \(n, seed\)"),
    ]:
        with pytest.raises(OnlookerError, match=message):
            roll(Task.vector(factory))


def test_envpool_by_name(stand_in, caplog):
    assert_counts(Task("envpool:Counter-v0"))
    assert lengths(Task("envpool:Counter-v0", {"max_episode_steps": 9})) == {9}
    assert not caplog.text
    with pytest.raises(OnlookerError, match="no such task"):
        Task("envpool:Absent-v0")
    with pytest.raises(OnlookerError, match="envpool:ID"):
        Task(EnvPoolMixin("Counter-v0", "gymnasium", 2, 0))


def test_a_missing_envpool_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    with pytest.raises(OnlookerError, match=r"pip install '\.\[envpool\]'"):
        Task("envpool:CartPole-v1")


def test_the_real_envpool():
    pytest.importorskip("envpool")
    task = Task("envpool:CartPole-v1")
    assert task.time_limit == 500
    assert_cartpole(rollout := roll(task, 3, 60))
    np.testing.assert_array_equal(table(rollout), table(roll(task, 3, 60)))
