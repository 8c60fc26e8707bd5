"""The batched tasks against Gymnasium's own."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv
from scipy import stats

from onlooker.irl.envs.batched import BatchedEnvs
from onlooker.irl.envs.info import numbers_in
from onlooker.irl.envs.task import Task, TaskSettings

CHANGED = {
    "Reacher-v5": {"frame_skip": 3, "reward_dist_weight": 2.0, "reward_control_weight": 0.3},
    "Hopper-v5": {
        "healthy_reward": 2.5,
        "healthy_state_range": (-4.0, 4.0),
        "healthy_angle_range": (-0.5, 0.5),
        "exclude_current_positions_from_observation": False,
    },
    "Walker2d-v5": {"terminate_when_unhealthy": False, "ctrl_cost_weight": 0.2, "frame_skip": 2},
    "HalfCheetah-v5": {"forward_reward_weight": -2.0, "reset_noise_scale": 0.3},
    "Swimmer-v5": {"exclude_current_positions_from_observation": False, "ctrl_cost_weight": 0.1},
    "Ant-v5": {
        "include_cfrc_ext_in_observation": False,
        "contact_force_range": (-3.0, 2.0),
        "contact_cost_weight": 0.1,
        "main_body": "aux_1",
        "healthy_z_range": (0.4, 0.9),
    },
    "Humanoid-v5": {
        "include_cinert_in_observation": False,
        "exclude_current_positions_from_observation": False,
        "contact_cost_range": (0.01, 0.1),
        "healthy_reward": 1.0,
    },
    "Pusher-v5": {"reward_near_weight": 2.0, "reward_dist_weight": 0.3, "frame_skip": 3},
    "InvertedPendulum-v5": {"reset_noise_scale": 0.1, "frame_skip": 1},
    "InvertedDoublePendulum-v5": {"healthy_reward": 3.0, "reset_noise_scale": 0.2},
}
EXACT = {"rtol": 0, "atol": 1e-9}


def compare_episodes(task, episodes):
    """Step two batched environments beside Gymnasium's until that many episodes have ended."""
    batch = task.open(2, np.random.SeedSequence(3))
    assert isinstance(batch, BatchedEnvs)
    twins = [task.make(), task.make()]
    ours, theirs = [], []

    def restart(index, observation):
        twins[index].reset(seed=0)
        twins[index].unwrapped.set_state(batch.qpos[index].copy(), batch.qvel[index].copy())
        np.testing.assert_allclose(observation, twins[index].unwrapped._get_obs(), **EXACT)

    for index, observation in enumerate(batch.reset()):
        restart(index, observation)
    rng, space = np.random.default_rng(0), task.action_space
    while episodes > 0:
        actions = rng.uniform(space.low, space.high, (2, *space.shape)).astype(np.float32)
        step = batch.step(actions)
        for index, twin in enumerate(twins):
            obs, reward, terminated, truncated, info = twin.step(actions[index])
            info = numbers_in(info)
            assert info.keys() == step.info.keys()
            theirs.append([*obs, reward, terminated, truncated, *info.values()])
            columns = step.rewards, step.terminated, step.truncated, *map(step.info.get, info)
            ours.append([*step.next_observations[index], *(column[index] for column in columns)])
            if terminated or truncated:
                episodes -= 1
                restart(index, step.observations[index])
            else:
                assert (step.observations[index] == step.next_observations[index]).all()
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), **EXACT)


@pytest.mark.parametrize("name", CHANGED)
def test_whole_episodes_match_gymnasium(name):
    compare_episodes(Task(name), 2 if name in ("HalfCheetah-v5", "Swimmer-v5", "Ant-v5") else 12)


@pytest.mark.parametrize("name", CHANGED)
def test_changed_arguments_are_honoured(name):
    compare_episodes(Task(name, TaskSettings(env_kwargs=CHANGED[name], max_episode_steps=80)), 6)


@pytest.mark.parametrize("name", CHANGED)
def test_resets_have_gymnasiums_distribution(name):
    task = Task(name)
    batch = task.open(50, np.random.SeedSequence(0))
    ours = np.concatenate([batch.reset() for _ in range(20)])
    twin = task.make()
    twin.reset(seed=0)
    theirs = np.array([twin.reset()[0] for _ in range(1000)])
    if name == "Reacher-v5":
        # The coordinates alone hardly tell a wrong radius of the target from the right one.
        ours, theirs = (np.c_[rows, np.hypot(*rows[:, 4:6].T)] for rows in (ours, theirs))
    ours, theirs = ours.round(9), theirs.round(9)  # a constant may differ in its last digit
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue.min() > 1e-4
    np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.12)


class OwnHopper(HopperEnv):
    pass


gym.register("OwnHopper-v0", OwnHopper, max_episode_steps=10)
gym.register(
    "WrappedHopper-v0",
    "gymnasium.envs.mujoco.hopper_v5:HopperEnv",
    max_episode_steps=10,
    additional_wrappers=(gym.wrappers.ClipReward.wrapper_spec(min_reward=0, max_reward=0.5),),
)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Hopper-v5", {"batched": False}),
        ("Hopper-v5", {"env_kwargs": {"xml_file": "hopper.xml"}}),
        ("Hopper-v5", {"env_kwargs": {"max_geom": 50}}),
        ("Hopper-v4", {}),
        ("HumanoidStandup-v5", {}),
        ("OwnHopper-v0", {}),
        ("WrappedHopper-v0", {}),
    ],
)
def test_what_the_batch_cannot_match_goes_through_gymnasium(name, settings):
    envs = Task(name, TaskSettings(**settings)).open(1, np.random.SeedSequence(0))
    assert not isinstance(envs, BatchedEnvs)
