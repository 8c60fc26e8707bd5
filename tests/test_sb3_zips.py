"""The zips and live models of Stable-Baselines3 and sb3-contrib as policies."""

import json
import pickle
from collections import OrderedDict
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from test_export import run_onnx

import onlooker
from onlooker import OnlookerError, load_policy
from onlooker.demos.spaces import flatten
from onlooker.irl.interop.sb3_live import policy_of
from onlooker.irl.models.policy_files import policy_from_contents


class Noise(gym.Env):
    """Random observations, and episodes of five steps."""

    def __init__(self, observation_space, action_space=None):
        self.observation_space = deepcopy(observation_space)
        self.action_space = action_space or spaces.Box(-1, 3, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        return self.observation_space.sample(), 1.0, False, self.steps == 5, {}


PICTURE = spaces.Box(0, 255, (6, 8, 3), np.uint8)
PARTS = spaces.Dict([("place", spaces.Box(2, 9, (2,))), ("gear", spaces.Discrete(3))])


def saved(path, algorithm, envs, use_sde=False, policy="MlpPolicy", **policy_kwargs):
    options = {"use_sde": True} if use_sde else {}
    if algorithm in (PPO, TRPO, MaskablePPO, RecurrentPPO):
        options |= {"n_steps": 8, "batch_size": 8}
    elif algorithm not in (A2C, ARS):
        options |= {"buffer_size": 8}
    if policy != "LinearPolicy":
        policy_kwargs["net_arch"] = [8, 6]
    model = algorithm(policy, envs, policy_kwargs=policy_kwargs, seed=0, **options)
    if isinstance(envs, VecNormalize):
        model.learn(8)
    with torch.no_grad():
        for parameter in model.policy.parameters():
            parameter.normal_(0, 0.4)
    model.save(path)
    return model


@pytest.mark.parametrize(
    ("algorithm", "task", "options"),
    [
        (PPO, "Pendulum-v1", {"activation_fn": torch.nn.ReLU}),
        (PPO, "Pendulum-v1", {"use_sde": True, "squash_output": True}),
        (A2C, "CartPole-v1", {}),
        (SAC, "Pendulum-v1", {}),
        (SAC, "Pendulum-v1", {"use_sde": True}),
        (TD3, "Pendulum-v1", {}),
        (DQN, "CartPole-v1", {}),
        (TQC, "Pendulum-v1", {}),
        (QRDQN, "Acrobot-v1", {"n_quantiles": 4}),
        (TRPO, Noise(spaces.Box(-1, 1, (3,)), spaces.MultiBinary(3)), {}),
        (MaskablePPO, Noise(spaces.Box(-1, 1, (3,)), spaces.MultiDiscrete([2, 3])), {}),
        (ARS, "Pendulum-v1", {}),
        (ARS, "Pendulum-v1", {"policy": "LinearPolicy"}),
        (ARS, "CartPole-v1", {"policy": "LinearPolicy"}),
        (CrossQ, "Pendulum-v1", {}),
        (A2C, "CartPole-v1", {"activation_fn": torch.nn.ELU}),
    ],
)
def test_a_zip_acts_as_in_sb3_without_unpickling(tmp_path, monkeypatch, algorithm, task, options):
    model = saved(tmp_path / "model.zip", algorithm, task, **options)
    monkeypatch.delattr(pickle, "loads")
    policy = load_policy(tmp_path / "model.zip")
    monkeypatch.undo()
    seen = np.random.default_rng(0).normal(0, 8, (50, *model.observation_space.shape)).astype("f")
    expected = model.predict(seen, deterministic=True)[0]
    onlooker.export(policy, "onnx", tmp_path / "model.onnx")
    stored = policy_from_contents(*json_round_trip(policy))
    for each in (policy, stored, policy_of(model)):
        np.testing.assert_allclose(each.predict(seen, deterministic=True)[0], expected, atol=1e-4)
    actions = run_onnx(tmp_path / "model.onnx", observations=seen)
    np.testing.assert_allclose(actions, expected, atol=1e-4)
    assert policy.action_space == model.action_space


def json_round_trip(policy):
    arrays, header = policy.contents()
    return arrays, json.loads(json.dumps(header))


def test_sac_samples_as_in_sb3_and_serves_as_an_expert(tmp_path, command):
    path = tmp_path / "sac.zip"
    model, seen = saved(path, SAC, "Pendulum-v1"), np.ones((4000, 3), np.float32)
    ours, theirs = (each.predict(seen)[0] for each in (load_policy(path), model))
    np.testing.assert_allclose([ours.mean(), ours.std()], [theirs.mean(), theirs.std()], atol=0.08)

    short = {"max_episode_steps": 5}
    command(
        "record", "Pendulum-v1", "--policy", path, "--episodes=2", "--out", tmp_path / "d", **short
    )
    scored = onlooker.evaluate(
        "Pendulum-v1", tmp_path / "d", expert=path, episodes=2, settings=short
    )
    assert (
        scored["mean_return"]
        == scored["expert_return"]
        == onlooker.inspect(tmp_path / "d")["mean_return"]
    )
    assert onlooker.inspect(path)["distribution"] == "squashed gaussian"
    with pytest.raises(OnlookerError, match="start from the clone"):
        tiny = {"n_envs": 2, "n_steps": 4}
        onlooker.train("Pendulum-v1", tmp_path / "t", init=path, steps=8, threads=1, settings=tiny)


@pytest.mark.parametrize(
    "name", ["model_vecnormalize.pkl", "model/vecnormalize.pkl", "vec_normalize.pkl"]
)
def test_a_normaliser_is_missed_then_found_and_needs_trust(tmp_path, caplog, name):
    envs = VecNormalize(make_vec_env("Pendulum-v1"), clip_obs=3)
    model = saved(tmp_path / "model.zip", PPO, envs)
    load_policy(tmp_path / "model.zip")
    assert "no normaliser lies beside it" in caplog.text
    (tmp_path / "model").mkdir()
    envs.save(tmp_path / name)
    with pytest.raises(OnlookerError, match="--trust-pickle"):
        load_policy(tmp_path / "model.zip")
    policy = load_policy(tmp_path / "model.zip", trust_pickle=True)
    seen = np.random.default_rng(0).normal(size=(20, 3)).astype("f")
    expected = model.predict(envs.normalize_obs(seen), deterministic=True)[0]
    np.testing.assert_allclose(policy.predict(seen, deterministic=True)[0], expected, atol=2e-5)


def assert_plays_alike(policy, model, envs, raw_envs):
    """Over several episodes of twin environments, with and without the model's wrappers."""
    envs.seed(1), raw_envs.seed(1)
    obs, raw, starts = envs.reset(), raw_envs.reset(), np.ones(envs.num_envs, bool)
    actor, state = policy.for_spaces(raw_envs.observation_space, envs.action_space).actor(), None
    for _ in range(12):
        expected, state = model.predict(obs, state, starts, deterministic=True)
        actions = actor(flatten(raw_envs.observation_space, raw), starts).clip(-1, 3)
        np.testing.assert_allclose(actions, expected, atol=1e-4)
        obs, _, starts, _ = envs.step(expected)
        raw = raw_envs.step(expected)[0]


def twins(space):
    return (make_vec_env(lambda: Noise(space), 2) for _ in range(2))


@pytest.mark.parametrize(
    ("algorithm", "policy", "space", "wrap"),
    [
        (RecurrentPPO, "MlpLstmPolicy", PARTS["place"], VecNormalize),
        (PPO, "MlpPolicy", PARTS["place"], lambda e: VecNormalize(VecFrameStack(e, 3), clip_obs=1)),
        (PPO, "MlpPolicy", PARTS["place"], lambda e: VecFrameStack(VecNormalize(e), 3)),
        (SAC, "MlpPolicy", PICTURE, lambda e: VecFrameStack(e, 1)),
        (TD3, "MlpPolicy", spaces.Box(0, 255, (6, 8, 1), np.uint8), lambda e: VecFrameStack(e, 2)),
        (PPO, "MultiInputPolicy", PARTS, lambda e: VecNormalize(e, norm_obs_keys=["place"])),
    ],
)
def test_a_live_model_acts_through_its_wrappers_and_is_stored(
    tmp_path, algorithm, policy, space, wrap
):
    inner, raw = twins(space)
    model = saved(tmp_path / "model.zip", algorithm, envs := wrap(inner), policy=policy)
    if normalizer := model.get_vec_normalize_env():
        model.learn(16)
        normalizer.training = False
    stored = policy_from_contents(*json_round_trip(policy_of(model)))
    assert stored.observation_space == space
    assert_plays_alike(stored, model, envs, raw)


def test_a_zip_for_images_acts_on_the_tasks_own_pictures(tmp_path):
    envs, raw = twins(PICTURE)
    model = saved(tmp_path / "model.zip", PPO, envs)
    policy, picture = load_policy(tmp_path / "model.zip"), PICTURE.sample()
    assert_plays_alike(policy, model, envs, raw)
    ours, theirs = (each.predict(picture, deterministic=True)[0] for each in (policy, model))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


class Halving(FlattenExtractor):
    def forward(self, observations):
        return super().forward(observations) / 2


class Contrary(ActorCriticPolicy):
    def _predict(self, observation, deterministic=False):
        return -super()._predict(observation, deterministic)


@pytest.mark.parametrize(
    ("own", "options"),
    [(Halving, {"features_extractor_class": Halving}), (Contrary, {"policy": Contrary})],
)
def test_a_class_of_the_users_needs_trust_and_is_named_again(tmp_path, own, options):
    envs, raw = twins(PARTS["place"])
    model = saved(tmp_path / "model.zip", PPO, envs, **options)
    with pytest.raises(OnlookerError, match=r"its own.*--trust-pickle"):
        load_policy(tmp_path / "model.zip")
    contents = json_round_trip(load_policy(tmp_path / "model.zip", trust_pickle=True))
    with pytest.raises(OnlookerError, match=f"--network test_sb3_zips:{own.__name__}"):
        policy_from_contents(*contents)
    assert_plays_alike(policy_from_contents(*contents, own), model, envs, raw)


def test_a_model_that_was_altered_acts_as_altered(tmp_path):
    envs, raw = twins(PARTS["place"])
    model = saved(tmp_path / "model.zip", PPO, envs)
    model.policy.mlp_extractor.policy_net[1] = torch.nn.Sigmoid()
    assert not policy_of(model).storable
    assert_plays_alike(policy_of(model), model, envs, raw)


def test_a_zoo_run_brings_its_normaliser_frames_and_task(tmp_path):
    inner, raw = twins(PARTS["place"])
    envs = VecFrameStack(normalizer := VecNormalize(inner), 2)
    model = saved(tmp_path / "rl_model_16_steps.zip", PPO, envs).learn(16)
    for name in ("rl_model_16_steps", "best_model"):
        model.save(tmp_path / name)
    (notes := tmp_path / "Noise-v0").mkdir()

    def configure(**config):
        (notes / "config.yml").write_text(yaml.dump(OrderedDict(config)))

    configure(normalize="{'norm_obs': True}", frame_stack=2, activation=torch.nn.Tanh)
    (notes / "args.yml").write_text(yaml.dump(OrderedDict(env="Noise-v0", env_kwargs={"g": 2})))
    with pytest.raises(OnlookerError, match=r"Name one of its zips: best_model\.zip"):
        load_policy(tmp_path)
    model.save(tmp_path / "Noise-v0.zip")
    with pytest.raises(OnlookerError, match="no normaliser lies beside it"):
        load_policy(tmp_path)
    normalizer.save(notes / "vecnormalize.pkl")
    normalizer.training = False
    for path in (tmp_path, tmp_path / "rl_model_16_steps.zip"):
        policy = load_policy(path, trust_pickle=True)
        assert (policy.origin.task, policy.origin.env_kwargs) == ("Noise-v0", {"g": 2})
        assert_plays_alike(policy, model, envs, raw)
    configure(env_wrapper=[{"rl_zoo3.wrappers.ActionSmoothingWrapper": {"smoothing_coef": 0.5}}])
    with pytest.raises(OnlookerError, match="ActionSmoothingWrapper"):
        load_policy(tmp_path, trust_pickle=True)


def test_a_zip_that_is_cut_off_says_so(tmp_path):
    path = tmp_path / "model.zip"
    saved(path, A2C, "CartPole-v1")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(OnlookerError, match=r"model\.zip is cut off or damaged"):
        load_policy(path)
    path.write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(OnlookerError, match="Git LFS pointer"):
        load_policy(path)


def test_a_policy_with_gsde_goes_to_onnx(tmp_path):
    model = PPO("MlpPolicy", "Pendulum-v1", use_sde=True, policy_kwargs={"net_arch": [4]})
    onlooker.export(model, "onnx", path := tmp_path / "policy.onnx")
    rows = np.eye(3, dtype=np.float32)
    actions = run_onnx(path, observations=rows)
    np.testing.assert_allclose(actions, model.predict(rows, deterministic=True)[0], atol=1e-6)


def test_an_exported_zip_remembers_its_task(tmp_path):
    PPO("MlpPolicy", "Pendulum-v1", policy_kwargs={"net_arch": [4]}).save(tmp_path / "own.zip")
    policy = onlooker.load_policy(tmp_path / "own.zip")
    policy.origin = type(policy.origin)("Pendulum-v1", {"g": 13}, 200)
    onlooker.export(policy, "sb3", path := tmp_path / "exported.zip")
    assert onlooker.load_policy(path).origin == policy.origin and PPO.load(path)
