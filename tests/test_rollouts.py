"""What is kept of steps and episodes, on a task that counts them."""

import numpy as np
import pytest
from gymnasium import spaces
from toys import COUNTER, TARGET

from onlooker import OnlookerError
from onlooker.irl.envs.actors import idle_actor, random_actor
from onlooker.irl.envs.rollout import Runner
from onlooker.irl.envs.task import Task, TaskSettings
from onlooker.irl.learners.training import _finished_episodes
from onlooker.irl.runtime import Runtime
from onlooker.irl.scoring.returns import run_episodes


def second_stops_early(obs, _step=None):
    """The first environment runs into the limit of 4 steps; the second terminates after 2."""
    return np.array([[-3.0], [3.0 if obs[1, 0] == 1 else -3.0]], np.float32)


@pytest.fixture
def rollouts():
    with Runner(Task(COUNTER), 2, np.random.SeedSequence(0)) as runner:
        return [runner.collect(second_stops_early, 3) for _ in range(2)]


def test_next_observations_are_those_before_the_reset(rollouts):
    steps = rollouts[1].transitions
    assert steps.observations.ravel().tolist() == [3, 0, 1, 1, 0, 1]
    assert steps.next_observations.ravel().tolist() == [4, 1, 2, 2, 1, 2]
    assert steps.terminated.tolist() == [0, 0, 0, 1, 0, 1]
    assert rollouts[1].truncated.tolist() == [1, 0, 0, 0, 0, 0]
    assert list(steps.info) == ["x_position"]


def test_episodes_keep_their_id_across_rollouts(rollouts):
    assert [r.episode.tolist() for r in rollouts] == [[0, 0, 0, 1, 1, 3], [0, 2, 2, 3, 5, 5]]


def test_sampled_actions_are_kept_beside_the_clipped_ones(rollouts):
    assert rollouts[0].sampled_actions.ravel().tolist() == [-3, -3, -3, -3, 3, -3]
    assert rollouts[0].transitions.actions.ravel().tolist() == [-1, -1, -1, -1, 1, -1]


def test_logged_episodes_span_updates(rollouts):
    carried = np.zeros((2, 3))
    found = [_finished_episodes(r, np.full(6, 0.5), carried).tolist() for r in rollouts]
    assert found == [[[3, 2, 1]], [[10, 4, 2], [3, 2, 1], [3, 2, 1]]]


def test_evaluation_does_not_favour_short_episodes():
    episodes = run_episodes(Task(COUNTER), second_stops_early, 2, Runtime())
    assert episodes.returns.tolist() == [10, 3]
    assert episodes.lengths.tolist() == [4, 2]
    assert episodes.distances.tolist() == [40, 20]
    assert episodes.distance_kind == "travelled"


def test_more_episodes_than_environments():
    task = Task(TARGET)
    episodes = run_episodes(task, idle_actor(task.action_space), 73, Runtime())
    assert episodes.lengths.tolist() == [10] * 73
    assert len(set(episodes.returns)) == 73
    assert episodes.summary()["mean_distance"] is None


def test_an_idle_arm_ends_as_far_from_the_target_as_it_was_on_average():
    task = Task("Reacher-v5")
    episodes = run_episodes(task, idle_actor(task.action_space), 10, Runtime())
    assert episodes.distance_kind == "to target"
    np.testing.assert_allclose(episodes.distances, -episodes.returns / 50, atol=2e-3)


def test_a_users_reward_replaces_the_tasks():
    task = Task(COUNTER, TaskSettings(true_reward="toys:first_action"))
    assert run_episodes(task, second_stops_early, 2, Runtime()).returns.tolist() == [-4, 0]


def test_random_actions_cover_the_space():
    obs = np.zeros((500, 1))
    assert set(random_actor(spaces.Discrete(3, start=-1), 0)(obs, None)) == {-1, 0, 1}
    actions = random_actor(spaces.Box(2, 4, (1,)), 0)(obs, None)
    assert [actions.min(), actions.max()] == pytest.approx([2, 4], abs=0.05)
    unbounded = random_actor(spaces.Box(-np.inf, np.inf, (1,)), 0)(obs, None)
    assert unbounded.std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_random_actions_take_their_unit_from_each_bound(unit):
    low, high = [-unit, unit, -np.inf, -np.inf], [unit, np.inf, -unit, np.finfo(np.float32).max]
    space = spaces.Box(np.float32(low), np.float32(high))
    actions = random_actor(space, 0)(np.zeros(4000), None) / [unit, unit, unit, 1]
    assert actions.mean(axis=0) == pytest.approx([0, 2, -2, 0], abs=0.06)
    assert actions.std(axis=0) == pytest.approx([3**-0.5, 1, 1, 1], abs=0.06)


def test_random_whole_numbers_are_equally_likely():
    actions = random_actor(spaces.Box(0, 2, (1,), int), 0)(np.zeros(3000), None)
    assert np.unique(actions, return_counts=True)[1] == pytest.approx([1000] * 3, rel=0.1)


def test_an_actor_may_reuse_its_buffer_but_not_miss_an_environment():
    buffer = np.zeros((2, 1))
    with Runner(Task(COUNTER), 2, 0) as runner:
        rollout = runner.collect(lambda *_: np.subtract(buffer, 1, out=buffer), 2)
        assert rollout.sampled_actions.ravel().tolist() == [-1, -2, -1, -2]
        with pytest.raises(OnlookerError, match=r"shape \(1, 1\).*take \(2, 1\)"):
            runner.collect(lambda *_: np.zeros((1, 1)), 1)
