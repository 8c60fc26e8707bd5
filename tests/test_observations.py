"""Images, graphs and MultiDiscrete actions, from recording through cloning to evaluation."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from test_learners import quick, score, train
from toys import DIALS, LAMPS

import onlooker
from onlooker.demos.layout import Layout
from onlooker.demos.origin import Origin
from onlooker.demos.spaces import flatten, space_from_json, space_to_json, unflatten
from onlooker.irl.envs.task import Task, TaskSettings
from onlooker.irl.models.networks import network_for
from onlooker.irl.models.normalizer import Normalizer
from onlooker.irl.models.policy import Head, Policy
from onlooker.irl.models.recurrent import RecurrentPolicy

GRAPH, NAVIGATION = "onlooker/Graph-v0", "onlooker/Navigation-v0"


@pytest.mark.parametrize("mixed", [False, True])
def test_images_are_recorded_as_bytes_and_cloned(mixed, tmp_path):
    task = {"env_kwargs": {"mixed": mixed}}
    settings = quick("ppo", learning_rate=0.005, **task)
    onlooker.record(LAMPS, tmp_path / "demos", steps=2560, threads=1, settings=settings)
    assert (tmp_path / "demos/stages/000000/frames.bin").stat().st_size <= 5 * 36  # distinct ones
    demos = onlooker.load_demos(tmp_path / "demos")
    obs = unflatten(demos.observation_space, demos.observations)
    picture = obs["picture"] if mixed else obs
    level = obs["level"][:, 0] * 3 if mixed else picture[:, 3, ::2, 2].argmax(axis=1) + 1
    lit = np.stack([picture[:, 0, 0].argmax(axis=1), level.round()], axis=1)
    np.testing.assert_array_equal((demos.actions == lit).sum(axis=1), demos.rewards)

    brief = {"n_epochs": 2, "warm_stages": 0}
    onlooker.recover(demos, tmp_path / "clone", method="bc", threads=1, settings=brief)
    assert score(LAMPS, tmp_path / "clone", settings=task) > 15  # guessing scores 8.3
    with pytest.raises(onlooker.OnlookerError, match="cannot read images"):
        onlooker.recover(demos, tmp_path / "reward", method="logel")


def test_multidiscrete_demos_are_exported_and_give_a_reward(tmp_path):
    settings = quick("ppo", learning_rate=0.003, n_steps=256, stage_steps=1024)
    onlooker.record(DIALS, tmp_path / "demos", steps=6144, threads=1, settings=settings)
    demos = onlooker.load_demos(tmp_path / "demos")
    for format, name in (("csv", "a.csv"), ("npz", "a.npz")):
        onlooker.export(demos, format, tmp_path / name)
        again = onlooker.load_demos(tmp_path / name, task=DIALS)
        assert again.actions.dtype == np.int64
        np.testing.assert_array_equal(again.actions.sum(axis=0), demos.actions.sum(axis=0))
    found = onlooker.recover(
        demos, tmp_path / "reward", features=named_signs, settings={"gamma": 0}
    )
    assert [term["weight"] for term in found["terms"]] == pytest.approx([1, 1], abs=0.3)


def named_signs(observations, actions, next_observations, terminated, info):
    return dict(zip("ab", (actions == (observations > 0)).T, strict=True))


def test_a_goal_beside_an_image_is_kept_in_bytes(tmp_path):
    shared = {"learner": "double-dqn", "threads": 1, "settings": quick("double-dqn")}
    onlooker.record(NAVIGATION, tmp_path, steps=512, **shared)
    demos = onlooker.load_demos(tmp_path)
    assert demos.observations.dtype == np.uint8
    next_obs = unflatten(demos.observation_space, demos.next_observations)
    underfoot = next_obs["image"][np.arange(512), 4, 4, next_obs["goal"]]
    np.testing.assert_array_equal(underfoot == 255, demos.rewards == 1)
    assert set(demos.rewards[demos.terminated]) == {-1, 1}


def test_the_graph_policy_learns_and_is_cloned(tmp_path):
    settings = quick("ppo", learning_rate=0.01, n_epochs=6)
    train(GRAPH, tmp_path / "agent", "ppo", 6144, settings=settings)
    onlooker.record(GRAPH, tmp_path / "demos", policy=tmp_path / "agent", episodes=600, threads=1)
    onlooker.recover(tmp_path / "demos", tmp_path / "clone", threads=1, settings={"n_epochs": 5})
    for name in ("agent", "clone"):
        found = onlooker.evaluate(GRAPH, tmp_path / name, episodes=400, threads=1)
        assert found["mean_return"] > 0.65  # guessing scores 0.5 ± 0.025


@pytest.mark.parametrize("seed", range(5))
def test_a_graph_policy_ignores_node_order_and_padding(seed):
    rng = np.random.default_rng(seed)
    small, large = (Task(GRAPH, TaskSettings(env_kwargs={"padded_size": n})) for n in (10, 14))
    policy, wider = (
        Policy.create(t.observation_space, t.action_space, rng) for t in (small, large)
    )
    policy.network.parameters += rng.normal(0, 0.1, len(policy.network.parameters))
    wider.network.parameters[:] = policy.network.parameters
    graph = small.make().reset(seed=seed)[0]
    rows = flatten(small.observation_space, graph)
    policy.normalizer = policy.normalizer.updated(rng.random((9, rows.shape[1])))

    count, order = graph["mask"].sum(), rng.permutation(14)
    links, nodes = rng.random((14, 14)), rng.random((14, 3))
    links[:count, :count], nodes[:count] = (
        graph["adjacency"][:count, :count],
        graph["nodes"][:count],
    )
    moved = {"adjacency": links[order][:, order], "mask": order < count, "nodes": nodes[order]}
    expected = policy.outputs(rows)
    np.testing.assert_allclose(
        wider.outputs(flatten(large.observation_space, moved)), expected, 1e-4
    )
    moved["adjacency"] = 1 - moved["adjacency"]
    assert np.abs(wider.outputs(flatten(large.observation_space, moved)) - expected).max() > 1e-4


@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 1], [-1, 5]]),
        spaces.Dict(flags=spaces.MultiBinary((2, 3)), dial=spaces.MultiDiscrete([3, 2])),
    ],
)
def test_the_new_spaces_survive_storage_and_flattening(space):
    assert space_from_json(space_to_json(space)) == space
    space.seed(0)
    sample = space.sample()
    rows = flatten(space, sample)
    np.testing.assert_array_equal(rows[0], spaces.flatten(space, sample))
    np.testing.assert_array_equal(flatten(space, unflatten(space, rows)), rows)


def test_graphs_that_are_not_padded_properly_are_refused():
    with pytest.raises(onlooker.OnlookerError, match="Pad them"):
        space_to_json(spaces.Graph(spaces.Box(0, 1, (2,)), None))
    flat = spaces.Box(0, 1, (4,))
    with pytest.raises(onlooker.OnlookerError, match=r"adjacency \(n, n\)"):
        Layout.of(spaces.Dict(adjacency=flat, mask=flat, nodes=flat))


def test_only_the_numbers_beside_an_image_are_standardised_and_clipped():
    space = spaces.Dict(flag=spaces.Box(0, 1, (1,)), image=spaces.Box(0, 255, (5, 5), np.uint8))
    normalizer = Normalizer.for_space(space).updated(np.zeros((4, 26)))
    assert normalizer(np.full((1, 26), 51))[0] == pytest.approx([10] + [0.2] * 25)


def test_a_multidiscrete_policy_goes_to_stable_baselines3_and_back(tmp_path):
    rng, obs = np.random.default_rng(0), spaces.MultiBinary(4)
    policy = Policy.create(obs, spaces.MultiDiscrete([2, 3]), rng)
    onlooker.export(policy, "sb3", tmp_path / "a.zip")
    rows = rng.integers(2, size=(30, 4))
    np.testing.assert_array_equal(
        onlooker.load_policy(tmp_path / "a.zip").act(rows), policy.act(rows)
    )
    shifted = Policy.create(obs, spaces.MultiDiscrete([2, 3], start=[1, 1]), rng)
    with pytest.raises(onlooker.OnlookerError, match="counts from 0"):
        onlooker.export(shifted, "sb3", tmp_path / "b.zip")


@pytest.mark.parametrize(("images", "memory"), [(0, 0), (2, 0), (2, 3)])
def test_a_policy_reads_a_dicts_keys_by_name(images, memory):
    rng, actions = np.random.default_rng(0), spaces.Box(-1, 1, (2,))
    parts = [("goal", spaces.Box(0, 9, (2,))), ("dial", spaces.Discrete(3))]
    parts += [(f"view{i}", spaces.Box(0, 255, (5, 7 + i), np.uint8)) for i in range(images)]
    space, turned = spaces.Dict(parts, seed=0), spaces.Dict(parts[::-1])
    rows = np.vstack([flatten(space, space.sample()) for _ in range(5)])
    policy = Policy.create(space, actions, rng)
    if memory:
        network = network_for(space, (4, 2), "tanh", 0, 2, memory)
        policy = RecurrentPolicy(
            space, actions, network, policy.normalizer, Head.squashing(actions)
        )
    policy.network.parameters += rng.normal(0, 0.1, len(policy.network.parameters))
    policy.normalizer, policy.origin = policy.normalizer.updated(rows), Origin("Mine-v0")
    moved = policy.for_spaces(turned, actions)
    found = moved.act(flatten(turned, unflatten(space, rows)))
    np.testing.assert_allclose(found, policy.act(rows), atol=1e-5)
    assert (type(moved), moved.origin) == (type(policy), policy.origin)


class Buttons(gym.Env):
    """Rewards pressing the buttons whose number is positive."""

    observation_space, action_space = spaces.Box(-1, 1, (3,)), spaces.MultiBinary(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self.obs, {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = (action == (self.obs > 0)).mean()
        return self.reset()[0], reward, False, False, {}


gym.register("PressButtons-v0", Buttons, max_episode_steps=10)


def test_buttons_are_recorded_cloned_and_trained(tmp_path):
    task, demos, clone = "PressButtons-v0", tmp_path / "demos", tmp_path / "clone"
    onlooker.record(task, demos, steps=2048, threads=1, settings=quick("ppo"))
    onlooker.recover(demos, clone, method="bc", threads=1, settings={"n_epochs": 3})
    train(task, tmp_path / "agent", "ppo", 512, init=clone)
    assert min(score(task, clone), score(task, tmp_path / "agent")) > 8  # guessing scores 5
    assert onlooker.load_policy(clone).predict(np.ones(3))[0] in Buttons.action_space
