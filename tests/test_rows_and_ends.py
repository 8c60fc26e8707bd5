"""Which rows of a log are steps, and how its episodes end, in whichever shape it comes."""

from itertools import pairwise

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from trials.samples import npz

from onlooker import Demos, OnlookerError, load_demos

LIMIT = 30
LENGTHS = [LIMIT, 12, LIMIT, 21, 17]
TOLD = {"episode_steps": LIMIT}


def glide(steps, rng, unit=1.0):
    """An episode that drifts far from its start, and times out if it has LIMIT steps."""
    path = unit * (rng.uniform(1, 3, 3) + rng.uniform(0.5, 1.5, (steps + 1, 3)).cumsum(axis=0))
    last = np.arange(steps) == steps - 1
    return {
        "observations": path[:-1],
        "next_observations": path[1:],
        "actions": unit * rng.normal(size=(steps, 2)),
        "rewards": unit * rng.uniform(1, 2, steps),
        "terminals": last & (steps < LIMIT),
        "timeouts": last & (steps == LIMIT),
    }


def glides(lengths=LENGTHS, unit=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return [glide(steps, rng, unit) for steps in lengths]


def joined(episodes):
    return {name: np.concatenate([each[name] for each in episodes]) for name in episodes[0]}


def without(arrays, *names):
    return {name: values for name, values in arrays.items() if name not in names}


def padded(episodes, **how):
    def pad(values, steps):
        extra = [(0, LIMIT + 2 - steps)] + [(0, 0)] * (values.ndim - 1)
        return np.pad(values.astype(float), extra, **how)

    return {n: np.stack([pad(e[n], len(e["actions"])) for e in episodes]) for n in episodes[0]}


def with_final(episode):
    observations = np.vstack([episode["observations"], episode["next_observations"][-1:]])
    return without(episode, "next_observations") | {"observations": observations}


def with_dummy(episode, side):
    arrays = with_final(episode)
    for name in ("actions", "rewards", "terminals", "timeouts"):
        parts = [np.zeros_like(arrays[name][:1]), arrays[name]]
        is_last = side == "last" and name in ("actions", "rewards")
        arrays[name] = np.concatenate(parts[::-1] if is_last else parts)
    return arrays


def with_reset_rows(episodes):
    rows = [episodes[0]]
    for ended, episode in pairwise(episodes):
        reset = {name: np.zeros_like(values[:1]) for name, values in episode.items()}
        reset["observations"] = ended["next_observations"][-1:]
        reset["next_observations"] = episode["observations"][:1]
        rows += [reset | {"actions": episode["actions"][1:2]}, episode]
    return joined(rows)


def done_at_every_end(arrays, name, *dropped):
    return without(arrays, *dropped) | {name: arrays["terminals"] | arrays["timeouts"]}


def swapped(arrays):
    return {name: values.swapaxes(0, 1) for name, values in arrays.items()}


@pytest.fixture
def read(tmp_path):
    return lambda arrays, task=None, **settings: load_demos(
        npz(tmp_path / "log.npz", arrays), task=task, settings=settings
    )


def assert_are(demos, episodes):
    truth = joined(episodes)
    for name in ("observations", "actions"):
        np.testing.assert_array_equal(getattr(demos, name), truth[name].astype("f"))
    known = demos.has_next
    np.testing.assert_array_equal(
        demos.next_observations[known], truth["next_observations"][known].astype("f")
    )
    np.testing.assert_array_equal(demos.rewards, truth["rewards"])
    np.testing.assert_array_equal(demos.terminated, truth["terminals"])
    np.testing.assert_array_equal(demos.truncated, truth["timeouts"])
    assert np.bincount(demos.episode).tolist() == [len(each["actions"]) for each in episodes]


def said(demos):
    return " ".join(demos.notes)


FLAGS = ("terminals", "timeouts")
SHAPES = {
    "terminals at every end": lambda e: done_at_every_end(joined(e), "terminals", "timeouts"),
    "terminals at time-outs too": lambda e: done_at_every_end(joined(e), "terminals"),
    "dones": lambda e: done_at_every_end(joined(e), "dones", *FLAGS),
    "dones and timeouts": lambda e: done_at_every_end(joined(e), "dones", "terminals"),
    "dones that skip time-outs": lambda e: (
        without(joined(e), *FLAGS) | {"dones": joined(e)["terminals"]}
    ),
    "masks of 1 - terminated": lambda e: (
        without(joined(e), "terminals") | {"masks": 1.0 - joined(e)["terminals"]}
    ),
    "unfilled": lambda e: joined([*e, {n: np.zeros_like(v) for n, v in e[0].items()}]),
    "unfilled, with a position": lambda e: joined([*e, e[0]]) | {"pos": 110, "full": False},
    "zero padding": padded,
    "zero padding alone": lambda e: without(padded(e), *FLAGS),
    "NaN padding": lambda e: padded(e, constant_values=np.nan),
    "repeated last rows": lambda e: padded(e, mode="edge"),
    "padding along the first axis": lambda e: swapped(padded(e)),
    "padding after final observations": lambda e: padded([*map(with_final, e)]),
    "lengths": lambda e: without(padded(e, constant_values=7), *FLAGS) | {"lengths": LENGTHS},
    "a mask": lambda e: padded([x | {"mask": np.ones(len(x["actions"]))} for x in e]),
    "ends as indices": lambda e: without(joined(e), *FLAGS) | {"episode_ends": np.cumsum(LENGTHS)},
    "reset rows": with_reset_rows,
    "dummy first": lambda e: joined([with_dummy(each, "first") for each in e]),
    "dummy last": lambda e: joined([with_dummy(each, "last") for each in e]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_a_log_gives_the_same_steps_in_any_units(read, shape):
    for unit in (1e-9, 1e9):
        episodes = glides(unit=unit)
        arrays = SHAPES[shape](episodes)
        assert_are(read(arrays, **TOLD), episodes)
        assert_are(read(without(arrays, "next_observations"), **TOLD), episodes)


@pytest.mark.parametrize("side", ["first", "last"])
def test_a_dummy_action_is_announced_and_can_be_overruled(read, side):
    arrays = joined([with_dummy(each, side) for each in glides()])
    demos = read(arrays)
    assert demos.has_next.all() and f"The {side} action" in said(demos)
    assert read(arrays, dummy_action="neither").steps == sum(LENGTHS) + 5
    arrays["actions"] = np.where(arrays["actions"] == 0, 9, arrays["actions"])
    assert_are(read(arrays, dummy_action=side), glides())


@pytest.mark.parametrize("flat", [False, True])
def test_parallel_environments_with_reset_rows(read, flat):
    played = [glides([LIMIT, 12, 20]), glides([9, LIMIT, 23], seed=1)]
    rows = [with_reset_rows(episodes) for episodes in played]
    arrays = {name: np.stack([env[name] for env in rows], axis=1) for name in rows[0]}
    if flat:
        arrays = {name: values.reshape(-1, *values.shape[2:]) for name, values in arrays.items()}
    demos = read(arrays)
    returns = [episode["rewards"].sum() for episodes in played for episode in episodes]
    np.testing.assert_allclose(np.sort(demos.episode_sums(demos.rewards)), np.sort(returns))
    assert (demos.steps, demos.terminated.sum()) == (124, 4) and "autoreset" in said(demos)
    assert read(arrays, rows_are_steps=True).steps == 128


def test_environments_in_turn_are_suspected_without_next_observations(read):
    rng = np.random.default_rng(0)
    paths = rng.normal(size=(100, 3, 4)).cumsum(axis=0) + 50 * rng.normal(size=(3, 4))
    arrays = {"obs": paths.reshape(300, 4), "actions": rng.normal(size=300)}
    assert "interleaved_envs=3" in said(read(arrays))
    for demos in (
        read(arrays, interleaved_envs=3),
        read({"obs": paths, "actions": arrays["actions"].reshape(100, 3)}),
    ):
        np.testing.assert_array_equal(demos.observations[:100], paths[:, 0].astype("f"))


@pytest.mark.parametrize("known", [("next_observations",), ("pos",), ()])
def test_a_ring_is_put_in_the_order_of_time(read, known):
    kept = {name: values[4:-6] for name, values in joined(glides([LIMIT] * 4)).items()}
    ring = {name: np.roll(values, 40, axis=0) for name, values in kept.items()}
    ring = done_at_every_end(ring, "dones", *FLAGS) | {"pos": 40, "full": True}
    demos = read(without(ring, *{"next_observations", "pos"} - set(known)), **TOLD)
    np.testing.assert_array_equal(demos.rewards, kept["rewards"])
    assert np.bincount(demos.episode).tolist() == [26, 30, 30, 24] and "wrapped" in said(demos)
    assert demos.truncated.sum() == 3 and not demos.terminated.any()


def test_flags_that_stay_set_or_come_late(read):
    episodes = glides([LIMIT] * 3)
    held = joined(episodes) | {"terminals": np.isin(np.arange(90) % LIMIT, [9, 10, 11, 28, 29])}
    assert_are(read(held), episodes)
    assert_are(read(without(held, "next_observations")), episodes)
    late = joined(episodes) | {"timeouts": np.isin(np.arange(90), [30, 60])}
    assert_are(read(without(late, "next_observations"), **TOLD), episodes)


def test_a_reset_in_place_of_the_final_observation_is_masked(read):
    arrays = joined(glides())
    arrays["next_observations"][:-1] = arrays["observations"][1:]
    assert np.flatnonzero(~read(arrays).has_next).tolist() == [29, 41, 71, 92]


def test_a_step_that_terminates_at_the_limit_stays_so_if_the_log_can_tell(read):
    arrays = joined(glides())
    arrays["terminals"][29] = True
    assert np.flatnonzero(read(arrays, **TOLD).terminated).tolist() == [29, 41, 92, 109]


def test_without_a_limit_only_a_round_length_is_taken_for_one():
    for steps, terminations in ((100, 0), (13, 4)):
        arrays = joined(glides([steps] * 4))
        ends = np.arange(4 * steps) % steps == steps - 1
        demos = Demos.from_arrays(arrays["observations"], arrays["actions"], terminated=ends)
        assert demos.terminated.sum() == terminations and "time limit" in said(demos)


def test_zeros_are_steps_where_the_agent_may_rest_at_the_origin():
    states, actions = [0, 0, 4, 0, 0, 1, 0, 0, 0], [0, 1, 3, 0, 2, 0, 0, 0, 0]
    assert Demos.from_arrays(states, actions, task="FrozenLake-v1").steps == 9
    longer = Demos.from_arrays(states[:6] + [0] * 99, actions[:6] + [0] * 99, task="FrozenLake-v1")
    assert longer.steps == 6 and "unfilled" in said(longer)


def test_a_list_of_a_vector_environments_steps_is_not_a_list_of_episodes():
    arrays = swapped(padded(glides([LIMIT] * 5)))
    demos = Demos.from_arrays(list(arrays["observations"][:LIMIT]), list(arrays["actions"][:LIMIT]))
    assert np.bincount(demos.episode).tolist() == [LIMIT] * 5


def test_from_arrays_takes_lengths_and_settings():
    arrays = padded(glides(), constant_values=7)
    given = {name: arrays[name] for name in ("observations", "actions", "rewards")}
    assert_are(Demos.from_arrays(**given, lengths=LENGTHS, settings=TOLD), glides())
    assert Demos.from_arrays(**given, settings={"axes": "steps,envs"}).episodes == LIMIT + 2


def test_what_float32_cannot_hold_is_pointed_out():
    arrays = joined(glides())
    observations, actions = arrays["observations"], arrays["actions"]
    assert "float32" not in said(Demos.from_arrays(observations * 1e9, actions * 1e-9))
    shifted = Demos.from_arrays(observations + np.array([0, 1e9, 0]), actions)
    assert "Column 1 of observations" in said(shifted)
    with pytest.raises(OnlookerError, match="too large for float32"):
        Demos.from_arrays(observations * 1e40, actions)


def test_images_stay_bytes_and_their_channels_follow_the_space():
    frames = np.random.default_rng(0).integers(256, size=(6, 3, 8, 9), dtype=np.uint8)
    actions = np.ones((6, 3))
    assert Demos.from_arrays(frames, actions).observations.dtype == np.uint8
    space = spaces.Box(0, 255, (8, 9, 3), np.uint8)
    demos = Demos.from_arrays(frames, actions, observation_space=space)
    np.testing.assert_array_equal(demos.observations, frames.transpose(0, 2, 3, 1).reshape(6, -1))


def test_buttons_and_one_hot_actions():
    pressed, buttons = np.array([[1, 0], [0, 1], [0, 1]]), spaces.MultiBinary(2)
    demos = Demos.from_arrays(pressed, pressed, observation_space=buttons, action_space=buttons)
    assert demos.observations.tolist() == demos.actions.tolist() == pressed.tolist()
    chosen = Demos.from_arrays(pressed, pressed, action_space=spaces.Discrete(2))
    assert chosen.actions.tolist() == [0, 1, 1]


def test_an_environment_gives_its_spaces_and_origin():
    env = gym.make("Pendulum-v1", g=2.0, max_episode_steps=7)
    actions = np.linspace(-1, 1, 14)
    demos = Demos.from_arrays(np.full((14, 3), 5.0), actions, task=env)
    assert (demos.task, demos.env_kwargs, demos.time_limit) == ("Pendulum-v1", {"g": 2.0}, 7)
    assert demos.episodes == 2
    assert "far outside their space" in said(demos) and "rescaled, as in a replay" in said(demos)
