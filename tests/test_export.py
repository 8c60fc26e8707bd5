"""Exports, read back by us and by the tools that they are meant for."""

import csv
from dataclasses import replace
from itertools import product

import h5py
import minari
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from torch import nn

from onlooker import Demos, OnlookerError, Policy, export, load_demos, load_policy, load_reward
from onlooker.demos.spaces import flatten, unflatten, width
from onlooker.features import Transitions, feature_map
from onlooker.features.generic import Term, generic_terms
from onlooker.irl.accel.network import Network
from onlooker.irl.models.endings import Endings
from onlooker.irl.models.linear_reward import LinearReward
from onlooker.irl.models.network_reward import NetworkReward
from onlooker.irl.models.normalizer import Normalizer
from onlooker.irl.models.reward import LogProbabilityReward, RewardInputs
from onlooker.irl.models.tabular import TabularReward
from onlooker.irl.models.torch_policy import TorchPolicy
from onlooker.irl.models.torch_reward import TorchReward

BOX = spaces.Box(-np.inf, np.inf, (3,))
PARTS = spaces.Dict({"at": spaces.Box(-9, 9, (2, 2)), "gear": spaces.Discrete(3)})
OBSERVATIONS = [BOX, PARTS, spaces.Tuple([BOX, spaces.Discrete(2, start=1)]), spaces.Discrete(4)]
ACTIONS = [spaces.Box(-1, 1, (2,)), spaces.Discrete(3)]


def random_demos(seed):
    """Episodes that cross stages, end in any way or not at all, and may lack a last observation."""
    rng = np.random.default_rng(seed)
    seen_space, action_space = OBSERVATIONS[seed % 4], ACTIONS[seed // 4 % 2]
    lengths = rng.integers(1, 6, rng.integers(1, 13))
    episode = np.repeat(np.arange(len(lengths)), lengths)
    steps, last = len(episode), np.append(np.diff(episode) != 0, True)
    seen_space.seed(seed)
    seen = np.vstack(
        [flatten(seen_space, seen_space.sample()) for _ in range(steps + len(lengths))]
    )
    rows, known = np.arange(steps) + episode, ~last | (rng.random(steps) < 0.7)
    names = ("=1+1", 'Speed, "top"')[: seed % 3]
    discrete = isinstance(action_space, spaces.Discrete)
    return Demos(
        observations=seen[rows].astype("f"),
        next_observations=seen[rows + known].astype("f"),
        has_next=known,
        actions=rng.integers(3, size=steps) if discrete else rng.standard_normal((steps, 2), "f"),
        rewards=rng.normal(size=steps) * 10.0 ** rng.integers(-9, 9) if seed % 5 else None,
        terminated=last & (rng.random(steps) < 0.4),
        truncated=last & (rng.random(steps) < 0.4),
        episode=episode,
        stage=np.arange(steps) // 7,
        features=rng.standard_normal((steps, len(names)), "f") if names else None,
        feature_names=names,
        observation_space=seen_space,
        action_space=action_space,
        task="Mine-v0",
        learner="ppo",
    )


@pytest.mark.parametrize("format", ["minari", "d4rl", "npz", "csv"])
@pytest.mark.parametrize("seed", range(12))
def test_export_then_import_loses_nothing(tmp_path, format, seed):
    demos, target = random_demos(seed), tmp_path / f"demos.{format}"
    export(demos, format, target)
    told = {"discrete_actions": 3} if format == "csv" and demos.actions.ndim == 1 else {}
    back = load_demos(target, settings=told)
    np.testing.assert_equal(back.columns(), demos.columns())
    assert back.feature_names == demos.feature_names
    if format != "csv":
        for name in ("observation_space", "action_space", "task", "learner", "clipped"):
            assert getattr(back, name) == getattr(demos, name)


def test_minari_and_d4rl_get_whole_episodes_of_parallel_environments(
    tmp_path, monkeypatch, target_demos
):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    demos = load_demos(target_demos)
    demos = replace(demos.select(demos.episode % 50 == 0), task="Pendulum-v1")
    export(demos, "minari", tmp_path / "mine" / "reach-v2")
    dataset = minari.load_dataset("mine/reach-v2")
    assert (dataset.total_steps, dataset.total_episodes) == (demos.steps, demos.episodes)
    assert dataset.spec.env_spec.id == "Pendulum-v1" and dataset.action_space == demos.action_space
    for theirs, label in zip(dataset, np.unique(demos.episode), strict=True):
        ours = demos.select(demos.episode == label)
        np.testing.assert_array_equal(theirs.observations[:-1], ours.observations)
        np.testing.assert_array_equal(theirs.observations[1:], ours.next_observations)
        np.testing.assert_array_equal(theirs.rewards, ours.rewards)
    export(demos, "d4rl", tmp_path / "flat.hdf5")
    with h5py.File(tmp_path / "flat.hdf5") as file:
        inner = np.flatnonzero(~(file["terminals"][:] | file["timeouts"][:]))
        following = file["observations"][:][inner + 1]
        np.testing.assert_array_equal(file["next_observations"][:][inner], following)


def test_a_feature_name_stays_text_in_a_spreadsheet(tmp_path):
    export(random_demos(2), "csv", tmp_path / "log.csv")
    header = next(csv.reader((tmp_path / "log.csv").read_text().splitlines()))
    assert header[-2:] == ["feature_=1+1", 'feature_Speed, "top"']


def random_policy(seen_space, action_space, activation="tanh"):
    rng, size = np.random.default_rng(0), width(seen_space)
    policy = Policy.create(seen_space, action_space, rng, (8, 8), activation)
    policy.network.parameters[:] = rng.normal(0, 0.4, len(policy.network.parameters))
    policy.normalizer = Normalizer(rng.normal(size=size), rng.uniform(0.5, 2, size))
    return policy


def run_onnx(path, **inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, inputs)[0]


@pytest.mark.parametrize(
    "policy",
    [
        random_policy(BOX, ACTIONS[0]),
        random_policy(BOX, ACTIONS[1], "relu"),
        random_policy(PARTS, ACTIONS[0]),
        random_policy(spaces.Discrete(4), ACTIONS[1]),
        random_policy(BOX, spaces.MultiDiscrete([2, 3])),
        random_policy(BOX, spaces.MultiBinary(3)),
    ],
)
def test_a_policy_acts_alike_in_sb3_and_onnx_runtime(tmp_path, policy):
    space = policy.observation_space
    # Observations reach far enough to be clipped.
    rows = np.random.default_rng(1).normal(0, 20, (50, width(space)))
    seen = unflatten(space, rows)
    expected = policy.predict(seen, deterministic=True)[0]
    export(policy, "sb3", tmp_path / "policy.zip")
    export(policy, "onnx", tmp_path / "policy.onnx")
    theirs = PPO.load(tmp_path / "policy.zip", device="cpu")
    back = load_policy(tmp_path / "policy.zip", trust_pickle=space is PARTS)
    for actions in (
        theirs.predict(seen, deterministic=True)[0],
        back.predict(seen, deterministic=True)[0],
        run_onnx(tmp_path / "policy.onnx", observations=flatten(space, seen).astype("f")),
    ):
        np.testing.assert_allclose(actions, expected, atol=2e-5)
    np.testing.assert_array_equal(back.log_std, policy.log_std)


def log_probability(demos, rng):
    return LogProbabilityReward(random_policy(demos.observation_space, demos.action_space), 1.5)


def linear(demos, rng):
    given = [Term("feature", at) for at in range(len(demos.feature_names))]
    terms = [Term("alive"), *given, *generic_terms(demos.transitions())]
    return LinearReward(RewardInputs.of(demos), terms, rng.normal(size=len(terms)))


def network(demos, rng):
    inputs = RewardInputs.of(demos)
    rows = NetworkReward.rows(inputs, demos.transitions(), demos.features, False)
    networks = [Network((rows.shape[1], 8, 1)).initialize(rng, 1) for _ in range(2)]
    return NetworkReward(inputs, Normalizer.fit(rows), networks, 0.5)


def tabular(demos, rng):
    return TabularReward(demos.observation_space, demos.action_space, rng.normal(size=(4, 3)))


@pytest.mark.parametrize(
    ("make", "seed"), [*product([log_probability, linear, network], [0, 8, 12]), (tabular, 7)]
)
def test_a_reward_is_the_same_in_onnx_runtime(tmp_path, make, seed):
    demos = random_demos(seed)
    reward = make(demos, np.random.default_rng(seed))
    names = ["observations", "actions", "next_observations", "terminated"]
    names += ["features"] if reward.feature_names else []
    inputs = {name: getattr(demos, name) for name in names}
    export(reward, "onnx", tmp_path / "reward.onnx")
    rewards = run_onnx(tmp_path / "reward.onnx", **inputs)
    np.testing.assert_allclose(rewards, reward(**inputs), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("make", [log_probability, linear, network])
@pytest.mark.parametrize(
    "space", [spaces.MultiDiscrete([2, 3], start=[1, 0]), spaces.MultiBinary(2)]
)
def test_endings_and_several_choices_are_in_the_graph(tmp_path, make, space):
    rng, obs = np.random.default_rng(0), np.linspace(-2, 2, 120, dtype="f").reshape(40, 3)
    space.seed(0)
    actions = np.array([space.sample() for _ in obs], np.int64)
    demos = Demos.from_arrays(obs, actions, next_observations=-obs, action_space=space)
    reward = make(demos, rng)
    low, high = np.array([[[0], [-1]], [[np.inf], [1]]], np.float32)
    reward.endings = Endings(np.array([1]), low, high, np.array([30.0, -20]), 7.0)
    inputs = {"observations": obs, "actions": actions, "next_observations": -obs}
    inputs["terminated"] = np.arange(40) % 2 == 0
    export(reward, "onnx", tmp_path / "reward.onnx")
    rewards = run_onnx(tmp_path / "reward.onnx", **inputs)
    np.testing.assert_allclose(rewards, reward(**inputs), rtol=1e-4, atol=1e-4)


class OwnReward(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.layer = nn.Linear(2 * width(observation_space) + width(action_space), 1)

    def forward(self, obs, action, next_obs, terminated):
        return self.layer(torch.cat([obs, action, next_obs], 1)).sin().view(len(obs)) - terminated


class Branching(OwnReward):
    def forward(self, obs, action, next_obs, terminated):
        return obs[:, 0] if terminated.any() else obs[:, 1]


class OwnPolicy(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.layer = nn.Linear(width(observation_space), width(action_space))
        self.discrete = isinstance(action_space, spaces.Discrete)

    def forward(self, obs):
        if self.discrete:
            return torch.distributions.Categorical(logits=self.layer(obs))
        return torch.distributions.Normal(3 * self.layer(obs), 1.0)


@pytest.mark.parametrize("seed", [0, 5])
def test_the_users_networks_are_traced_and_checked(tmp_path, seed):
    demos = random_demos(seed)
    both = demos.observation_space, demos.action_space
    names = "observations", "actions", "next_observations", "terminated"
    inputs = {name: getattr(demos, name) for name in names}
    reward, policy = TorchReward(OwnReward(*both), demos), TorchPolicy(OwnPolicy(*both), demos)
    reward.shift = 2.0
    export(reward, "onnx", tmp_path / "reward.onnx")
    rewards = run_onnx(tmp_path / "reward.onnx", **inputs)
    np.testing.assert_allclose(rewards, reward(**inputs), atol=1e-5)
    export(policy, "onnx", tmp_path / "policy.onnx")
    actions = run_onnx(tmp_path / "policy.onnx", observations=demos.observations)
    expected = policy.predict(demos.observations, deterministic=True)[0]
    np.testing.assert_allclose(actions, expected, atol=1e-5)
    with pytest.raises(OnlookerError, match="trace gives other outputs"):
        export(TorchReward(Branching(*both), demos), "onnx", tmp_path / "wrong.onnx")
    with pytest.raises(OnlookerError, match="--format onnx"):
        export(policy, "sb3", tmp_path / "policy.zip")
    assert len(list(tmp_path.iterdir())) == 2


def test_reachers_features_are_computed_in_the_graph(tmp_path):
    rng = np.random.default_rng(0)
    seen, actions = rng.normal(0, 0.1, (20, 10)).astype("f"), rng.normal(size=(20, 2)).astype("f")
    inputs = {"observations": seen, "actions": actions, "next_observations": seen[::-1].copy()}
    inputs["terminated"] = np.zeros(20, bool)
    names, _ = feature_map("rbf")(Transitions(**inputs, info={}))
    looks_at = RewardInputs(spaces.Box(-1, 1, (10,)), ACTIONS[0], names, "rbf")
    reward = LinearReward(looks_at, [Term("feature", i) for i in range(26)], rng.normal(size=26))
    export(reward, "onnx", tmp_path / "reward.onnx")
    rewards = run_onnx(tmp_path / "reward.onnx", **inputs)
    np.testing.assert_allclose(rewards, reward(**inputs), atol=1e-5)


def test_a_recovery_stands_for_its_reward_or_its_clone(tmp_path, target_reward):
    assert export(target_reward, "onnx", tmp_path / "a")["kind"] == "reward"
    assert export(target_reward / "policy.safetensors", "onnx", tmp_path / "b")["kind"] == "policy"
    assert export(target_reward, "sb3", tmp_path / "c")["kind"] == "policy"
    with pytest.raises(OnlookerError, match="cannot hold"):
        export(load_reward(target_reward), "csv", tmp_path / "new" / "d")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "c"]


def test_export_overwrites_nothing_unasked(tmp_path, command):
    source, target, dataset = tmp_path / "log.npz", tmp_path / "log.csv", tmp_path / "log-v0"
    export(random_demos(1), "npz", source)
    target.write_text("mine")

    def refusal(format, out, *flags):
        result = command("export", source, "--format", format, "--out", out, *flags)
        return result.stderr if result.exit_code else None

    assert "--force" in refusal("csv", target) and target.read_text() == "mine"
    assert "the input" in refusal("npz", source, "--force")
    assert "no Minari dataset" in refusal("minari", target, "--force")
    assert "Did you mean 'minari'" in refusal("minary", dataset)
    assert refusal("csv", target, "--force") is None and refusal("minari", dataset) is None
    (dataset / "notes.txt").write_text("mine")
    assert refusal("minari", dataset, "--force") is None
    assert (dataset / "notes.txt").exists() and load_demos(dataset).steps == load_demos(
        target
    ).steps
