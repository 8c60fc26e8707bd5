"""The replay learners' losses against the first release's gradients, and what they share."""

import gymnasium as gym
import numpy as np
import pytest
from first_gradients import LEARNER_RATE, LEARNERS, agent_of, assert_same_step, stored
from gymnasium import spaces
from meta_device import READ_BACK, meta_device
from quick import quick
from toys import CHOICE, COUNTER, DIALS, TARGET, Target

from onlooker.irl.envs.rollout import Runner
from onlooker.irl.envs.task import Task, TaskSettings
from onlooker.irl.learners import find_learner
from onlooker.irl.learners.replay_buffer import ReplayBuffer
from onlooker.irl.runtime import Runtime
from onlooker.irl.settings import configure

FOR_ANY_ACTIONS = ["ddpg", "joint-ddpg", "recurrent-ddpg", "off-policy-ac", "replay-a2c"]
FOR_BOX, FOR_DISCRETE = [*FOR_ANY_ACTIONS, "sac", "td3"], [*FOR_ANY_ACTIONS, "dqn", "double-dqn"]


class Rescaled(Target):
    """Target, with its observations, actions and rewards in other units."""

    def __init__(self, units=(1, 1, 1)):
        super().__init__()
        self.units = np.float32(units)
        self.observation_space = spaces.Box(-self.units[0], self.units[0], (2,))
        self.action_space = spaces.Box(-self.units[1], self.units[1], (1,))

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0] * self.units[0], {}

    def step(self, action):
        obs, reward, *rest = super().step((action / self.units[1]).clip(-1, 1))
        return obs * self.units[0], reward * float(self.units[2]), *rest


class Buttons(Target):
    """Each button earns 1 if it is pressed just when its number is positive."""

    def __init__(self):
        super().__init__()
        self.action_space = spaces.MultiBinary(2)

    def step(self, action):
        reward = float((action == (self.seen > 0)).sum())
        return self.reset()[0], reward, False, False, {}


gym.register("ReplayRescaled-v0", Rescaled, max_episode_steps=10)
gym.register("ReplayButtons-v0", Buttons, max_episode_steps=10)


def true_rewards(rollout):
    return rollout.true_rewards


def trained(name, task, objective=true_rewards, updates=3, **changes):
    task = Task.of(task)
    (learner,) = configure(quick(name, gradient_steps=2, **changes), find_learner(name)[1])
    agent = learner.start(task, Runtime(), None)
    with Runner(task, learner.n_envs, np.random.SeedSequence(0)) as runner:
        for _ in range(updates):
            agent.advance(runner, objective, 0.5)
    return agent


@pytest.mark.parametrize("case", LEARNERS)
def test_a_loss_has_the_gradient_that_was_derived_by_hand(case):
    agent = agent_of(case)
    agent.restore(stored(case, "before"))
    agent.learn(np.random.default_rng(1), LEARNER_RATE)
    assert_same_step(agent.state(), case)


@pytest.mark.parametrize("case", LEARNERS)
def test_every_tensor_of_a_step_is_on_the_device(case):
    with meta_device():
        agent = agent_of(case, "meta")
        agent.restore(stored(case, "before"))
        agent.learn(np.random.default_rng(1), LEARNER_RATE)
    assert all(each.flat.is_meta and each.steps for each in agent.networks.optimizers.values())
    assert (agent.policy.network.parameters == READ_BACK).all()


@pytest.mark.parametrize(
    ("name", "task"), [*((n, TARGET) for n in FOR_BOX), *((n, DIALS) for n in FOR_DISCRETE)]
)
def test_an_objective_that_relabels_replaces_the_stored_rewards(name, task):
    def rewards(steps, sampled):
        assert steps.terminated.shape == (len(sampled),)
        moved = (steps.observations - steps.next_observations)[:, 0]
        return moved * ((steps.actions + sampled) @ np.arange(1, sampled.shape[1] + 1))

    def stale(rollout):
        return np.zeros(len(rollout))

    stale.relabel = rewards
    relabelled, direct = (
        trained(name, task, objective, norm_reward=False).policy.network.parameters
        for objective in (stale, lambda each: rewards(each.transitions, each.sampled_actions))
    )
    np.testing.assert_allclose(relabelled, direct, atol=1e-4)


@pytest.mark.parametrize("units", [(1e-9, 1e9, 1e-9), (1e9, 1e-9, 1e9)])
@pytest.mark.parametrize("name", FOR_BOX)
def test_units_do_not_matter(name, units):
    obs, found = np.random.default_rng(0).uniform(-1, 1, (20, 2)), []
    for each in ((1, 1, 1), units):
        task = Task("ReplayRescaled-v0", TaskSettings(env_kwargs={"units": each}))
        found.append(trained(name, task).policy.act(obs * each[0]) / each[1])
    assert found[0].std() > 0.005
    np.testing.assert_allclose(found[1], found[0], atol=0.1 * np.abs(found[0]).max())


@pytest.mark.parametrize("name", FOR_DISCRETE)
def test_buttons_are_learned_as_choices_of_two(name):
    buttons, dials = (trained(name, task).policy for task in ("ReplayButtons-v0", DIALS))
    np.testing.assert_array_equal(buttons.network.parameters, dials.network.parameters)


@pytest.mark.parametrize(
    ("name", "task", "unused", "others"),
    [
        ("ddpg", CHOICE, {"action_noise": 0.5}, {"ent_coef": 0.1}),
        ("recurrent-ddpg", TARGET, {"ent_coef": 0.1}, {"action_noise": 0.5}),
        ("joint-ddpg", TARGET, {"critic_weight": 2}, {"alternate": True}),
        ("double-dqn", CHOICE, {"tau": 0.5}, {"target_update_interval": 128}),
        ("dqn", CHOICE, {"target_update_interval": 8}, {"tau": 0.5}),
        ("replay-a2c", CHOICE, {"log_std_init": 0}, {}),
    ],
)
def test_a_setting_without_effect_is_pointed_out(name, task, unused, others, caplog):
    trained(name, task, updates=0, **others)
    assert not caplog.messages
    trained(name, task, updates=0, **others, **unused)
    assert [f"{next(iter(unused))} has no effect" in each for each in caplog.messages] == [True]


def ages(size, limit):
    """A buffer of Counter's steps, whose observation is the age. It is cut at the age `limit`."""
    task = Task(COUNTER, TaskSettings(max_episode_steps=limit))
    buffer = ReplayBuffer(spaces.Box(0, 99, (1,)), 2, size)
    with Runner(task, 2, np.random.SeedSequence(0)) as runner:
        for _ in range(8):
            rollout = runner.collect(lambda *_: -np.ones((2, 1), np.float32), 5)
            buffer.add(rollout, np.zeros((5, 2, 1)), rollout.true_rewards)
    return buffer


def test_the_ring_keeps_the_newest_steps_and_a_time_limit_is_not_terminal():
    batch = ages(size=14, limit=40).sample(np.random.default_rng(0), 200)
    assert set(batch.observations[:, 0]) == set(range(33, 40))
    np.testing.assert_array_equal(batch.next_observations, batch.observations + 1)
    assert not batch.terminated.any()


def test_a_window_stays_in_its_episode_and_counts_steps_with_a_warm_memory():
    windows, counted = ages(size=80, limit=10).windows(np.random.default_rng(0), 200, 4)
    found = {
        (int(obs[0]), *obs[mask].astype(int).tolist())
        for obs, mask in zip(windows.observations[..., 0], counted, strict=True)
    }
    later = {(first, first + 2, first + 3) for first in range(1, 7)}
    assert found == {(0, 0, 1, 2, 3), *later, (7, 9)}
