"""The wrappers that put a recovered reward into other training code."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from onlooker import OnlookerError, Reward, RewardWrapper, VecRewardWrapper, inspect


class Hopping(Reward):
    """Hopper's own reward, from its features."""

    def __init__(self, *spaces):
        super().__init__(*spaces, ("forward_velocity", "alive", "action_norm"), "walking")

    def values(self, steps, sampled_actions, features):
        return features @ [1, 1, -1e-3]


class Swing(Reward):
    def values(self, steps, sampled_actions, features):
        return steps.next_observations[:, 2] - steps.observations[:, 2]


def reward_for(kind, env):
    return kind(env.observation_space, env.action_space)


def test_both_wrappers_hand_the_info_to_the_features():
    env, envs = gym.make("Hopper-v5"), make_vec_env("Hopper-v5", 2, seed=0)
    reward, push = reward_for(Hopping, env), np.ones((2, 3), np.float32)
    env, envs = RewardWrapper(env, reward), VecRewardWrapper(envs, reward)
    env.reset(seed=0)
    envs.reset()
    fell = False
    while not fell:
        _, given, fell, _, info = env.step(push[0])
        assert given == pytest.approx(info["true_reward"], abs=1e-5)
        _, rewards, _, infos = envs.step(push)
        np.testing.assert_allclose(rewards, [i["true_reward"] for i in infos], atol=1e-5)


def test_the_last_step_is_rewarded_for_its_true_final_observation():
    envs = make_vec_env("Pendulum-v1", 2, seed=0, env_kwargs={"max_episode_steps": 1})
    envs = VecRewardWrapper(envs, reward_for(Swing, envs))
    obs = envs.reset()
    for _ in range(2):
        following, given, _, infos = envs.step(np.ones((2, 1), np.float32))
        next_obs = np.array([info["terminal_observation"] for info in infos])
        np.testing.assert_allclose(given, (next_obs - obs)[:, 2])
        obs = following


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_wrapper_passes_gymnasiums_checks_and_its_spec_rebuilds_it(target_reward):
    env = RewardWrapper(gym.make(inspect(target_reward)["task"]), target_reward)
    check_env(env, skip_render_check=True)
    twin = gym.make(env.spec)
    action = env.action_space.sample()
    env.reset(seed=0), twin.reset(seed=0)
    _, reward, *_, info = twin.step(action)
    assert reward == env.step(action)[1] != info["true_reward"]


def test_a_function_gets_the_info_and_a_reset_earns_nothing():
    def forward(observations, actions, next_observations, terminated, info):
        return info["x_velocity"] + 100

    task = gym.wrappers.Autoreset(gym.make("Hopper-v5", max_episode_steps=1))
    (env := RewardWrapper(task, forward)).reset(seed=0)
    rewards = [env.step(np.zeros(3))[1] for _ in range(3)]
    assert rewards == pytest.approx([100, 0, 100], abs=1)


def test_wrappers_refuse_what_does_not_fit():
    envs = make_vec_env("Pendulum-v1")
    with pytest.raises(OnlookerError, match="raw observations"):
        VecRewardWrapper(VecNormalize(envs), reward_for(Swing, envs))
    with pytest.raises(OnlookerError, match="the environment has Box"):
        RewardWrapper(gym.make("CartPole-v1"), reward_for(Swing, envs))
