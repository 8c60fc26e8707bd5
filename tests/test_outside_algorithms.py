"""Algorithms of Stable-Baselines3, sb3-contrib and SBX as learners."""

import pickle
import threading
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3, HerReplayBuffer
from test_export import random_policy
from test_sb3_zips import PARTS, PICTURE, Halving, Noise

import onlooker
from onlooker import SB3, OnlookerError, load_demos, load_policy
from onlooker.demos.files import read_arrays
from onlooker.demos.spaces import clip_actions
from onlooker.irl.envs.task import Task
from onlooker.irl.learners import find_learner
from onlooker.irl.learners.training import Training
from onlooker.irl.models.policy_files import policy_from_contents
from onlooker.irl.runtime import Runtime
from onlooker.irl.settings import configure

SMALL = {"n_envs": 2, "stage_steps": 16, "policy_kwargs": {"net_arch": [8]}}
ON_POLICY = {**SMALL, "n_steps": 8, "batch_size": 8}
OFF_POLICY = {**SMALL, "buffer_size": 100, "learning_starts": 8, "batch_size": 8}
SHORT = {"max_episode_steps": 5}


def true_rewards(rollout):
    return rollout.true_rewards


def training(learner, task="Pendulum-v1", objective=true_rewards, steps=32, init=None):
    return Training(Task.of(task), learner, Runtime(), objective, steps, init)


def trained(*arguments, **keywords):
    work = training(*arguments, **keywords)
    return work, [rollout for stage in work.stages("") for rollout in stage.rollouts]


@pytest.mark.parametrize(
    ("learner", "task"),
    [
        (SB3(TQC, "MlpPolicy", **OFF_POLICY, norm_obs=True), "Pendulum-v1"),
        (SB3(CrossQ, **OFF_POLICY), "Pendulum-v1"),
        (SB3(TD3, **OFF_POLICY, action_noise=0.1, n_steps=2), lambda: Noise(PICTURE)),
        (SB3(QRDQN, **OFF_POLICY), "FrozenLake-v1"),
        (SB3(TRPO, **ON_POLICY, use_sde=True), lambda: Noise(PARTS)),
        (SB3(RecurrentPPO, **ON_POLICY, n_epochs=1), "CartPole-v1"),
        (SB3(MaskablePPO, **ON_POLICY), lambda: Noise(PARTS, spaces.Discrete(3, start=4))),
        (SB3(A2C, **SMALL, n_steps=4), "Blackjack-v1"),
        (SB3(ARS, "LinearPolicy", n_delta=1, stage_steps=16), "Pendulum-v1"),
    ],
    ids=lambda each: getattr(each, "listed_as", ""),
)
def test_an_algorithm_is_recorded_stored_and_resumed(tmp_path, learner, task):
    options = {"learner": learner, "threads": 1, "settings": SHORT}
    onlooker.record(task, tmp_path, steps=32, **options)
    before = read_arrays(next(tmp_path.rglob("checkpoint.safetensors")))[0]
    (agent := learner.start(Task.of(task), Runtime(seed=1), None)).restore(before)
    after = agent.state()
    assert after.keys() == before.keys()
    for name in before.keys() - {"replay/dones.", "replay/timeouts."}:
        np.testing.assert_array_equal(after[name], before[name], name)

    onlooker.record(task, tmp_path, steps=48, resume=True, **options)
    demos, stored = load_demos(tmp_path), load_policy(tmp_path)
    assert np.bincount(demos.stage).tolist() == [16] * 3 and demos.learner == learner.listed_as
    # The last stage began with the policy of the checkpoint.
    obs = agent._built.envs.inputs(demos.observations, None, None)[0]
    if normalizer := agent.model.get_vec_normalize_env():
        obs = normalizer.normalize_obs(obs)
    expected = agent.model.predict(obs, deterministic=True)[0] + getattr(
        demos.action_space, "start", 0
    )
    actions = clip_actions(demos.action_space, stored.act(demos.observations))
    np.testing.assert_allclose(actions, expected, atol=1e-5)
    assert not any(each.name == "onlooker-learn" for each in threading.enumerate())


def test_it_learns_what_the_objective_rewards():
    learner = SB3(PPO, n_envs=8, n_steps=16, stage_steps=128, learning_rate=0.02, gamma=0)

    def near_one(rollout):
        return -np.abs(rollout.transitions.actions[:, 0] - 1)

    work, rollouts = trained(learner, objective=near_one, steps=512)
    assert work.agent.policy.act(rollouts[-1].transitions.observations).mean() == pytest.approx(
        1, abs=0.25
    )
    assert abs(rollouts[0].sampled_actions).max() > 2 == rollouts[0].transitions.actions.max()


def test_schedules_span_the_budget_across_stages_and_a_resume(tmp_path):
    learner = SB3(PPO, **ON_POLICY, n_epochs=1, learning_rate=lambda remaining: remaining / 100)
    first = training(learner, steps=64)
    with closing(first.stages("")) as stages:
        next(stages), next(stages)
        first.write_checkpoint(tmp_path)
    (second := training(learner, steps=64)).restore(tmp_path)
    list(second.stages(""))
    assert [100 * row["learning_rate"] for row in second.log] == pytest.approx([0.75, 0.5, 0.25, 0])


def test_time_limits_are_no_terminations_and_replay_is_relabelled():
    class Drifting:
        def __call__(self, rollout):
            return np.zeros(len(rollout))

        def relabel(self, steps, sampled_actions):
            return steps.next_observations[:, 2] + steps.actions[:, 0] + 100 * steps.terminated

    def task():
        return gym.make("Pendulum-v1", **SHORT)

    work, _ = trained(SB3(SAC, **OFF_POLICY), task, Drifting())
    batch = work.agent.model.replay_buffer.sample(200)
    assert work.agent.model.replay_buffer.timeouts.sum() == 6 and not batch.dones.any()
    expected = batch.next_observations[:, 2] + 2 * batch.actions[:, 0]
    torch.testing.assert_close(batch.rewards[:, 0], expected)


def test_init_is_taken_over_or_plays_first_or_is_refused(caplog):
    task = Task.of("Pendulum-v1")
    clone = random_policy(task.observation_space, task.action_space)
    obs = np.random.default_rng(0).normal(0, 9, (20, 3)).astype("f")
    started = training(SB3(TRPO, n_steps=8, batch_size=8), init=clone).agent.policy
    np.testing.assert_allclose(started.act(obs), clone.act(obs), atol=1e-5)
    np.testing.assert_array_equal(started.log_std, clone.log_std)
    for algorithm in (SAC, CrossQ):
        own = trained(SB3(algorithm, **OFF_POLICY), steps=16)[0].agent.policy
        started = training(SB3(algorithm, **OFF_POLICY), init=own).agent.policy
        np.testing.assert_allclose(started.act(obs), own.act(obs), atol=1e-5)
    assert not caplog.text

    clone.log_std[:] = -20
    first = trained(SB3(TQC, **OFF_POLICY), init=clone, steps=16)[1][0].transitions
    np.testing.assert_allclose(first.actions, clone.act(first.observations).clip(-2, 2), atol=1e-5)
    assert "only takes the first 8 steps" in caplog.text
    with pytest.raises(OnlookerError, match="cannot take over"):
        training(SB3(RecurrentPPO, **ON_POLICY), init=clone)


class Fragile(PPO):
    def __init__(self, *arguments, patience=1, **keywords):
        super().__init__(*arguments, **keywords)
        self.patience = patience

    def train(self):
        if self.num_timesteps > 16 * self.patience:
            raise KeyError("lost")


def test_errors_on_either_side_end_the_thread_and_keep_the_stages(tmp_path):
    before = threading.active_count()
    with pytest.raises(OnlookerError, match="Fragile raised KeyError"):
        onlooker.record(
            "CartPole-v1", tmp_path, learner=Fragile, settings=ON_POLICY | {"patience": 2}
        )
    assert load_demos(tmp_path).stages == 2

    def interrupted(rollout):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(SB3(DQN, **OFF_POLICY), "CartPole-v1", interrupted)
    assert threading.active_count() == before


def test_settings_are_read_as_typed_and_survive_a_worker():
    name, learner = find_learner("sb3_contrib:TQC")
    typed = {
        "learning_rate": "3e-4",
        "n_envs": "4",
        "ent_coef": "auto_0.1",
        "train_freq": '[2, "step"]',
        "use_sde": "true",
        "policy_kwargs": '{"activation_fn": "torch.nn:ELU"}',
    }
    learner = pickle.loads(pickle.dumps(configure(typed, learner)[0]))
    assert name == find_learner(TQC)[0] == "sb3_contrib:TQC" and learner.update_steps == 8
    assert learner.arguments == {
        "ent_coef": "auto_0.1",
        "train_freq": (2, "step"),
        "use_sde": True,
        "policy_kwargs": {"activation_fn": torch.nn.ELU},
    }


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"learning_rat": 1}, "Did you mean 'learning_rate'"),
        ({"learning_rate": "fast"}, "must be a number"),
        ({"gamma": 2}, "gamma must be"),
        ({"batch_size": 0.5}, "whole number"),
        ({"policy": "Mlp"}, "Unknown policy"),
        ({"n_envs": 3, "stage_steps": 16}, "multiple of 3"),
        ({"policy_kwargs": {"depth": 3}}, "depth"),
        ({"policy_kwargs": {"activation_fn": lambda: torch.nn.ELU()}}, "without pickle"),
        ({"replay_buffer_class": HerReplayBuffer}, "true reward"),
    ],
)
def test_bad_settings_are_refused_before_any_work(tmp_path, settings, cause):
    with pytest.raises(OnlookerError, match=cause):
        onlooker.record("Pendulum-v1", tmp_path / "out", learner=TQC, settings=settings)
    assert not (tmp_path / "out").exists()


def test_an_extractor_of_the_users_is_named_again(tmp_path):
    options = {**ON_POLICY, "policy_kwargs": {"features_extractor_class": Halving}}
    onlooker.train("CartPole-v1", tmp_path, learner=SB3(PPO, **options), steps=16, threads=1)
    with pytest.raises(OnlookerError, match="--network test_sb3_zips:Halving"):
        load_policy(tmp_path)
    assert isinstance(load_policy(tmp_path, network=Halving).module.features_extractor, Halving)


def test_the_model_is_built_on_the_chosen_device():
    class Watched(PPO):
        def __init__(self, *arguments, device="auto", **keywords):
            super().__init__(*arguments, device="cpu", **keywords)
            self.asked = device

    agent = SB3(Watched, **ON_POLICY).start(Task.of("CartPole-v1"), Runtime(device="cuda:1"), None)
    assert agent.model.asked == "cuda:1"


def test_sbx_is_stored_and_resumed_without_pickle(tmp_path):
    sbx = pytest.importorskip("sbx")
    work, rollouts = trained(learner := SB3(sbx.SAC, **OFF_POLICY))
    work.write_checkpoint(tmp_path)
    (resumed := training(learner, steps=48)).restore(tmp_path)
    obs = rollouts[-1].transitions.observations
    expected = work.agent.model.predict(obs, deterministic=True)[0]
    stored = policy_from_contents(*resumed.agent.policy.contents())
    np.testing.assert_allclose(stored.act(obs), expected, atol=1e-5)
    list(resumed.stages(""))
    assert resumed.agent.model._n_updates == 20
