"""Logs that resemble a fault and have none, and faults that resemble a clean log."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from test_rows_and_ends import LENGTHS, LIMIT, assert_are, glides, joined, padded, said, without
from trials.samples import npz

from onlooker import Demos, load_demos

TOLD = {"episode_steps": LIMIT}


@pytest.fixture
def read(tmp_path):
    return lambda arrays, task=None, **settings: load_demos(
        npz(tmp_path / "log.npz", arrays), task=task, settings=settings
    )


@pytest.mark.parametrize("rewarded", [False, True])
def test_an_expert_that_always_starts_with_action_zero_keeps_it(rewarded):
    states, actions = [*range(20)], [0] + [1] * 19
    rewards = {"rewards": [np.arange(20) == 19] * 4} if rewarded else {}
    demos = Demos.from_arrays([np.c_[states]] * 4, [actions] * 4, terminated=[True] * 4, **rewards)
    assert demos.actions.ravel().tolist() == actions * 4 and "dummy_action=first" in said(demos)
    assert demos.terminated.sum() == 4  # though all stop at one round length


def test_a_goal_without_reward_is_no_dummy_row(read):
    episodes = glides([12, 21, 17])
    for episode in episodes:
        episode["actions"] = np.arange(len(episode["actions"]))[::-1, None] % 2
        episode["rewards"] = episode["terminals"] - 1.0
    assert_are(read(without(joined(episodes), "next_observations")), episodes)


def test_a_first_choice_of_minus_one_is_a_dummy():
    demos = Demos.from_arrays([[0, 1, 2, 6]] * 2, [[-1, 2, 2, 1]] * 2, task="FrozenLake-v1")
    assert demos.actions.tolist() == [2, 2, 1] * 2 and demos.has_next.all()


def test_both_flags_are_believed_where_they_can_be_true(read):
    episodes = glides([12, LIMIT, 17])
    episodes[1]["terminals"][-1] = True
    assert_are(read(joined(episodes), **TOLD), episodes)
    assert read(joined(glides([20] * 4))).terminated.sum() == 4


@pytest.mark.parametrize("with_next", [False, True])
def test_a_controller_that_comes_to_rest_at_zero_is_not_padded(with_next):
    paths = [np.maximum(start - np.arange(21.0), 0)[:, None] for start in (8.5, 12.25, 15.5)]
    given = {"next_observations": [path[1:] for path in paths]} if with_next else {}
    actions = [np.diff(path, axis=0) for path in paths]
    assert Demos.from_arrays([path[:-1] for path in paths], actions, **given).steps == 60


def test_padding_between_episodes_and_before_them(read):
    episodes = glides()
    flat = {
        name: values.reshape(-1, *values.shape[2:]) for name, values in padded(episodes).items()
    }
    assert_are(read(flat, **TOLD), episodes)
    extra = [LIMIT - steps for steps in LENGTHS]
    front = {
        name: np.stack(
            [np.roll(row[:LIMIT], n, axis=0) for row, n in zip(rows, extra, strict=True)]
        )
        for name, rows in padded(episodes).items()
    }
    assert_are(read(front, **TOLD), episodes)


def test_a_ring_that_holds_a_whole_number_of_episodes(read):
    episodes = glides([LIMIT] * 2) + glides([LIMIT], unit=2)
    kept = {name: values[10:-20] for name, values in joined(episodes).items()}
    ring = {name: np.roll(values, 10, axis=0) for name, values in kept.items()}
    ring = without(ring, "terminals", "timeouts") | {"dones": ring["timeouts"]}
    demos = read(ring, **TOLD)
    np.testing.assert_array_equal(demos.rewards, kept["rewards"])
    assert demos.truncated.sum() == 2 and not demos.terminated.any()
    assert "replay buffer" in said(read(without(ring, "next_observations"), **TOLD))


def test_a_ring_of_discrete_states_is_suspected(read):
    walk = {"obs": [0, 1, 2, 6] * 5, "actions": [2, 2, 1, 3] * 5, "dones": [0, 0, 0, 1] * 5}
    assert "replay" not in said(read({n: v[:-1] for n, v in walk.items()}, "FrozenLake-v1"))
    assert "replay" in said(read({n: np.roll(v, 2) for n, v in walk.items()}, "FrozenLake-v1"))


def test_a_short_matrix_a_step_is_no_stack_of_episodes(read):
    rng = np.random.default_rng(0)
    arrays = {"obs": rng.normal(size=(40, 3, 5)), "actions": rng.normal(size=(40, 2))}
    assert read(arrays).observation_space.shape == (3, 5)


def test_tuples_of_choices_may_be_rows_of_numbers(read):
    hands, space = [(12, 3, 0), (19, 3, 1)], gym.make("Blackjack-v1").observation_space
    demos = read({"obs": hands, "actions": [1, 0]}, "Blackjack-v1")
    assert demos.observations.tolist() == [gym.spaces.flatten(space, h).tolist() for h in hands]


def test_tensors_and_arrays_of_objects_serve_as_arrays():
    episodes = glides()
    tensors = [
        [torch.tensor(e[n], requires_grad=True) for e in episodes]
        for n in episodes[0]
        if n in ("observations", "actions")
    ]
    assert np.bincount(Demos.from_arrays(*tensors).episode).tolist() == LENGTHS
    rows = np.fromiter(episodes[0]["observations"], object)
    assert Demos.from_arrays(rows, episodes[0]["actions"]).observations.shape == (LIMIT, 3)


def test_a_folder_of_arrays_for_each_episode(tmp_path):
    for index, episode in enumerate(episodes := glides()):
        (folder := tmp_path / f"episode_{index}").mkdir()
        for name, values in episode.items():
            np.save(folder / name, values)
    assert_are(load_demos(tmp_path), episodes)
