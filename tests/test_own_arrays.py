"""Demos.from_arrays, and what it infers."""

import numpy as np
import pytest
from gymnasium import spaces

import onlooker
from onlooker import Demos, OnlookerError


def played(lengths, extra=0):
    rng = np.random.default_rng(0)
    observations = [rng.normal(size=(n + extra, 3)).astype(np.float32) for n in lengths]
    return observations, [rng.normal(size=(n, 1)) for n in lengths]


def test_final_observations_are_used_where_given():
    observations, actions = played([4, 6], extra=1)
    listed = Demos.from_arrays(observations, actions)
    ends = np.isin(np.arange(10), [3, 9])
    flat = Demos.from_arrays(np.vstack(observations), np.vstack(actions), terminated=ends)
    for demos in (listed, flat):
        assert (demos.steps, demos.episodes) == (10, 2) and demos.has_next.all()
        np.testing.assert_array_equal(demos.next_observations[3], observations[0][4])
        np.testing.assert_array_equal(demos.observations[4], observations[1][0])


def test_a_missing_final_observation_is_masked_and_not_borrowed():
    demos = Demos.from_arrays(*played([4, 6]), rewards=[np.ones(4), np.ones(6)])
    assert np.flatnonzero(~demos.has_next).tolist() == [3, 9]
    np.testing.assert_array_equal(demos.next_observations[3], demos.observations[3])
    assert demos.mean_return == 5


def test_short_episodes_count_as_terminated():
    demos = Demos.from_arrays(*played([5, 2, 5]))
    assert np.flatnonzero(demos.terminated).tolist() == [6]
    assert np.flatnonzero(demos.truncated).tolist() == [4, 11]
    assert any("time-out" in note for note in demos.notes)


def test_dict_observations_in_any_layout():
    steps = [{"speed": [t, -t], "angle": 10.0 * t} for t in range(4)]
    columns = {key: np.array([step[key] for step in steps]) for key in steps[0]}
    actions = np.zeros((3, 2))
    for given in [
        (steps, actions),
        (columns, actions),
        ([steps], [actions]),
        ([columns], [actions]),
    ]:
        demos = Demos.from_arrays(*given)
        assert demos.observations[2].tolist() == [20, 2, -2] and demos.has_next.all()


def test_whole_numbers_are_discrete_only_when_someone_says_so():
    observations, actions = np.zeros((10, 4)), [0, 1] * 5
    plain = Demos.from_arrays(observations, actions)
    assert isinstance(plain.action_space, spaces.Box) and not plain.clipped
    assert "discrete_actions" in " ".join(plain.notes)
    assert Demos.from_arrays(observations, actions, task="CartPole-v1").action_space.n == 2
    told = Demos.from_arrays(observations, actions, action_space=spaces.Discrete(3))
    assert told.actions.tolist() == actions and told.action_space.n == 3


def test_bounds_are_inferred_from_piles_only():
    sampled = np.random.default_rng(0).normal(size=(500, 2))
    clipped = Demos.from_arrays(sampled, sampled.clip([-1, -0.5], [1, 9]))
    assert clipped.clipped and "clipped" in " ".join(clipped.notes)
    assert clipped.action_space.low.tolist() == [-1, -0.5]
    assert clipped.action_space.high.tolist() == [1, np.inf]
    assert not Demos.from_arrays(sampled, sampled).clipped
    assert not Demos.from_arrays(sampled, sampled.round(1)).clipped


@pytest.mark.parametrize("by_env", [True, False])
def test_episodes_of_parallel_environments_are_joined(by_env):
    time, env = np.meshgrid(np.arange(8), np.arange(3), indexing="ij")
    order = np.lexsort((time.ravel(), env.ravel(), time.ravel() // 4)) if by_env else slice(None)
    time, env = time.ravel()[order], env.ravel()[order]
    demos = Demos.from_arrays(
        np.c_[env, time],
        time / 9,
        next_observations=np.c_[env, time + 1],
        rewards=env,
        terminated=time == 5,
        truncated=np.zeros(24),
        stage=time // 4,
    )
    assert demos.episode_sums(demos.rewards).tolist() == [0, 6, 12]
    assert demos.episodes == 6
    rows = np.flatnonzero(demos.continues)
    np.testing.assert_array_equal(demos.next_observations[rows], demos.observations[rows + 1])


def test_flat_npz_keeps_its_order_and_its_uneven_stages(tmp_path):
    rows = np.arange(10.0)
    arrays = {"observations": rows[:, None], "actions": rows / 7, "terminals": rows == 3}
    np.savez(tmp_path / "one.npz", **arrays, timeouts=(rows == 7)[:, None] * 1.0, rewards=rows)
    np.savez(tmp_path / "staged.npz", **arrays, stages=[5] * 3 + [20] * 7)
    one, staged = (onlooker.load_demos(tmp_path / f"{name}.npz") for name in ("one", "staged"))
    assert one.observations[:, 0].tolist() == rows.tolist()
    assert (one.stages, one.episodes, one.mean_return) == (1, 3, 14)
    assert staged.stage.tolist() == [0] * 3 + [1] * 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observations": [[0, 1], [0, np.nan]], "actions": [0, 1]}, "NaN.*row 1"),
        ({"observations": [[0, 1], [0]], "actions": [0, 1]}, "ragged: row 1"),
        ({"observations": np.zeros((5, 2)), "actions": [0, 1]}, "2 actions but 5 observations"),
        ({"observations": [np.zeros((5, 2))], "actions": [[0, 1]]}, "Episode 0 has 2 actions"),
        ({"observations": [], "actions": []}, "no steps"),
        ({"observations": [[0], [0]], "actions": [0, 1], "terminated": [0, 2]}, "2 at row 1"),
        ({"observations": np.zeros((1, 4)), "actions": [0.5], "task": "CartPole-v1"}, "0.5 at row"),
        ({"observations": np.zeros((1, 11)), "actions": [[0, 0]], "task": "Reacher-v5"}, "her-v4"),
    ],
)
def test_bad_arrays_name_the_cause(arguments, message):
    with pytest.raises(OnlookerError, match=message):
        Demos.from_arrays(**arguments)
