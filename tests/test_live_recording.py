"""Recording inside the user's own script."""

import gc
from contextlib import suppress

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from sb3_contrib import ARS
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import ConvertCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize
from test_sb3_zips import PICTURE, Noise

from onlooker import OnlookerError, RecordingCallback, RecordingWrapper, load_demos


def small():
    return {"seed": 0, "policy_kwargs": {"net_arch": [8]}, "device": "cpu"}


def small_ppo(envs):
    return PPO("MlpPolicy", envs, n_steps=16, batch_size=16, n_epochs=1, **small())


def test_callback_sees_what_the_environments_saw(tmp_path):
    folders = iter([tmp_path / "0", tmp_path / "1"])
    short = {"max_episode_steps": 10}
    inner = make_vec_env(
        "Hopper-v5", 2, env_kwargs=short, wrapper_class=lambda e: RecordingWrapper(e, next(folders))
    )
    # So tight a clip cannot be undone afterwards.
    envs = VecNormalize(inner, clip_obs=0.1)
    checks = VecNormalize(make_vec_env("Hopper-v5", env_kwargs=short))
    callbacks = [
        RecordingCallback(tmp_path / "log", stage_steps=70),
        RecordingCallback(tmp_path / "clipped", clipped=True),
        EvalCallback(checks, eval_freq=50, n_eval_episodes=1, verbose=0),
    ]
    small_ppo(envs).learn(160, callbacks)
    envs.close()
    demos, clipped = load_demos(tmp_path / "log"), load_demos(tmp_path / "clipped")
    assert np.bincount(demos.stage).tolist() == [64, 64, 32]
    assert (demos.task, demos.learner, demos.feature_map) == ("Hopper-v5", "sb3-ppo", "walking")
    assert abs(demos.actions).max() > 1 and not demos.clipped
    assert abs(clipped.actions).max() == 1 and clipped.clipped
    assert (demos.episode[:64] % 2).tolist() == [0] * 32 + [1] * 32
    for env in (0, 1):
        ours, theirs = demos.select(demos.episode % 2 == env), load_demos(tmp_path / str(env))
        for name in ("observations", "next_observations", "rewards", "ended", "features"):
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6)
    np.testing.assert_allclose(demos.features @ [1, 1, -1e-3], demos.rewards, atol=1e-5)


@pytest.mark.parametrize(("algorithm", "task"), [(SAC, "Pendulum-v1"), (DQN, "CartPole-v1")])
def test_callback_records_off_policy_algorithms(tmp_path, algorithm, task):
    model = algorithm("MlpPolicy", task, buffer_size=100, learning_starts=55, **small())
    model.learn(60, RecordingCallback(tmp_path, stage_steps=24))
    demos, buffer = load_demos(tmp_path), model.replay_buffer
    assert np.bincount(demos.stage).tolist() == [24, 24, 12]
    np.testing.assert_array_equal(demos.next_observations, buffer.next_observations[:60, 0])
    scale = 2 if algorithm is SAC else 1
    np.testing.assert_allclose(
        demos.actions.ravel(), scale * buffer.actions[:60].ravel(), atol=1e-6
    )


@pytest.mark.parametrize("actions", [spaces.Box(-1, 1, (2,)), spaces.MultiBinary(2)])
def test_callback_records_beneath_stacked_and_transposed_pictures(tmp_path, actions):
    inner = make_vec_env(lambda: RecordingWrapper(Noise(PICTURE, actions), tmp_path / "task"))
    small_ppo(envs := VecFrameStack(inner, 2)).learn(
        16, RecordingCallback(tmp_path / "log", clipped=True)
    )
    envs.close()
    ours, theirs = load_demos(tmp_path / "log"), load_demos(tmp_path / "task")
    assert ours.observation_space == PICTURE and "2 stacked frames" in ours.notes[0]
    assert ours.truncated.sum() == 3 and not ours.terminated.any()
    for name in ours.columns().keys() - {"episode"}:
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))


def test_callback_follows_an_algorithm_that_resets_by_itself(tmp_path):
    envs = make_vec_env("Pendulum-v1", 2, env_kwargs={"max_episode_steps": 4})
    ARS("LinearPolicy", envs, n_delta=1).learn(1, RecordingCallback(tmp_path))
    demos = load_demos(tmp_path)
    assert np.unique(demos.episode, return_counts=True)[1].tolist() == [4] * 4
    inner = np.flatnonzero(demos.continues)
    np.testing.assert_array_equal(demos.next_observations[inner], demos.observations[inner + 1])


def test_callback_learns_the_task_from_a_worker_that_holds_a_lambda(tmp_path):
    def make():
        env = gym.make("Pendulum-v1", g=3.0, max_episode_steps=7)
        return gym.wrappers.TransformReward(env, lambda reward: -reward)

    small_ppo(envs := SubprocVecEnv([make], "fork")).learn(16, RecordingCallback(tmp_path))
    envs.close()
    demos = load_demos(tmp_path)
    assert (demos.task, demos.env_kwargs, demos.time_limit) == ("Pendulum-v1", {"g": 3.0}, 7)
    assert demos.true_reward == "TransformReward"


def test_wrapper_leaves_out_the_step_that_only_resets(tmp_path):
    task = gym.wrappers.Autoreset(gym.make("Pendulum-v1", max_episode_steps=3))
    with RecordingWrapper(task, tmp_path) as env:
        env.reset(seed=0)
        for _ in range(8):
            env.step(np.ones(1, np.float32))
    demos = load_demos(tmp_path)
    assert demos.episode_sums(np.ones(6)).tolist() == [3, 3] and (demos.rewards < 0).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_force_keeps_the_old_recording_until_a_stage_is_written(tmp_path):
    with RecordingWrapper(gym.make("Pendulum-v1"), tmp_path) as env:
        check_env(env, skip_render_check=True)
    before = load_demos(tmp_path).steps
    (env := RecordingWrapper(gym.make("Pendulum-v1"), tmp_path, force=True)).close()
    assert load_demos(tmp_path).steps == before > 1
    env.reset()
    env.step(np.ones(1, np.float32))
    env.close()
    assert load_demos(tmp_path).steps == 1


def test_a_second_learn_continues_the_recording(tmp_path):
    model, callback = small_ppo("Pendulum-v1"), RecordingCallback(tmp_path)
    model.learn(16, callback).learn(16, callback, reset_num_timesteps=False).learn(16, callback)
    assert load_demos(tmp_path).episode.tolist() == [0] * 32 + [1] * 16


def test_an_interrupted_script_keeps_its_last_steps(tmp_path):
    def interrupt(variables, _):
        if variables["self"].num_timesteps == 21:
            raise KeyboardInterrupt
        return True

    with suppress(KeyboardInterrupt):
        small_ppo("CartPole-v1").learn(
            64, [RecordingCallback(tmp_path), ConvertCallback(interrupt)]
        )
    gc.collect()
    assert load_demos(tmp_path).steps == 21


def test_wrapper_marks_an_abandoned_episode_and_guards_its_folder(tmp_path):
    with RecordingWrapper(gym.make("Pendulum-v1", max_episode_steps=4), tmp_path) as env:
        for steps in (2, 4, 1):
            env.reset()
            for _ in range(steps):
                env.step(np.ones(1, np.float32))
    summary = load_demos(tmp_path).summary()
    assert (summary["steps"], summary["episodes"], summary["unfinished_episodes"]) == (7, 3, 2)
    with pytest.raises(OnlookerError, match="already holds"):
        RecordingWrapper(gym.make("Pendulum-v1"), tmp_path)
    assert load_demos(tmp_path).steps == 7
