"""The wrappers that put a recovered reward into other training code."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from onlooker import OnlookerError, Reward, RewardWrapper, VecRewardWrapper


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
        _, paid, fell, _, info = env.step(push[0])
        assert paid == pytest.approx(info["true_reward"], abs=1e-5)
        _, all_paid, _, infos = envs.step(push)
        np.testing.assert_allclose(all_paid, [i["true_reward"] for i in infos], atol=1e-5)


def test_the_last_step_is_paid_for_its_true_final_observation():
    envs = make_vec_env("Pendulum-v1", 2, seed=0, env_kwargs={"max_episode_steps": 1})
    envs = VecRewardWrapper(envs, reward_for(Swing, envs))
    seen = envs.reset()
    for _ in range(2):
        following, paid, _, infos = envs.step(np.ones((2, 1), np.float32))
        reached = np.array([info["terminal_observation"] for info in infos])
        np.testing.assert_allclose(paid, (reached - seen)[:, 2])
        seen = following


def test_wrappers_refuse_what_does_not_fit():
    envs = make_vec_env("Pendulum-v1")
    with pytest.raises(OnlookerError, match="raw observations"):
        VecRewardWrapper(VecNormalize(envs), reward_for(Swing, envs))
    with pytest.raises(OnlookerError, match="the environment has Box"):
        RewardWrapper(gym.make("CartPole-v1"), reward_for(Swing, envs))
