"""Stable-Baselines3's zips as policies."""

import json
import pickle

import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from test_export import run_onnx

import onlooker
from onlooker import OnlookerError, load_policy
from onlooker.irl.models.policy_files import policy_from_contents


def saved(path, algorithm, envs, use_sde=False, **policy_kwargs):
    options = {"use_sde": True} if use_sde else {}
    options |= {"n_steps": 8} if algorithm in (PPO, A2C) else {"buffer_size": 8}
    options |= {"batch_size": 8, "n_epochs": 1} if algorithm is PPO else {}
    policy_kwargs["net_arch"] = [8, 6]
    model = algorithm("MlpPolicy", envs, policy_kwargs=policy_kwargs, seed=0, **options)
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
    for each in (policy, stored):
        np.testing.assert_allclose(each.predict(seen, deterministic=True)[0], expected, atol=2e-5)
    actions = run_onnx(tmp_path / "model.onnx", observations=seen)
    np.testing.assert_allclose(actions, expected, atol=2e-5)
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


def test_unreadable_zips_say_why(tmp_path):
    path = tmp_path / "model.zip"
    saved(path, A2C, "CartPole-v1", activation_fn=torch.nn.ELU)
    with pytest.raises(OnlookerError, match="elu layers"):
        load_policy(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(OnlookerError, match=r"model\.zip is cut off or damaged"):
        load_policy(path)
