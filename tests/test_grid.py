"""The grid, where every value can be computed exactly."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from builders import demos_of
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from scipy.optimize import approx_fprime
from toys import CHOICE, SMALL_PPO, TARGET

import onlooker
from onlooker import OnlookerError
from onlooker.irl.envs.grid import DYNAMICS, GRID, REWARDS, START
from onlooker.irl.methods.from_learner.lfl_tabular import (
    Counts,
    TabularLfL,
    action_counts,
    counted_dynamics,
)
from onlooker.irl.methods.lfl_exact import exact_reward
from onlooker.irl.models.soft_mdp import SoftMDP
from onlooker.irl.models.tabular import policy_table
from onlooker.irl.scoring.starc import starc_distance

MDP = SoftMDP(DYNAMICS, gamma=0.96, alpha=0.3)
OPTIMUM = 5.6838
LEARNER_VALUES = [-19.7951, 0.7266, 1.4155, 4.1793]
UP, DOWN, LEFT, RIGHT = range(4)
# What the first release, which derived them by hand, gave for `small_problem`.
FIRST_GRADIENT = [-0.61475848, -0.87430304, -3.9869856, -1.1763692, 1.0971145, 7.6277489]
FIRST_CURVATURE = [0.890751, 0.1719142, 0.0001506965, -0.0001506965, 0.0006690984, -0.0006690984]


def value(log_policy):
    return round(MDP.values(REWARDS, log_policy)[START], 4)


def distance(first, second=REWARDS):
    return starc_distance(first, second, DYNAMICS, MDP.gamma)


@pytest.fixture(scope="module")
def policies():
    found = [MDP.uniform]
    for _ in range(3):
        found.append(MDP.improve(REWARDS, found[-1]))
    return found


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    out = tmp_path_factory.mktemp("grid")
    onlooker.record(GRID, out, learner="spi", steps=4000, seed=101, threads=1)
    return out


@pytest.mark.parametrize(
    ("actions", "states", "rewards"),
    [
        ([UP, LEFT, DOWN, RIGHT, UP], [0, 0, 5, 6, 1], [-1] * 5),
        ([DOWN, DOWN, RIGHT, RIGHT, DOWN], [5, 10, 11, 12, 0], [-1] * 5),
        ([RIGHT] * 5 + [DOWN], [1, 2, 3, 4, 4, 9], [-1] * 4 + [-12, -12]),
        (
            [DOWN] * 4 + [RIGHT] * 4 + [UP],
            [5, 10, 15, 20, 21, 22, 23, 24, 0],
            [-1, -1, -1, -1, 0, -1, -1, -1, 10],
        ),
    ],
)
def test_walks(actions, states, rewards):
    env = gym.make(GRID)
    env.reset()
    assert [env.step(action)[:2] for action in actions] == list(zip(states, rewards, strict=True))


def test_it_keeps_gymnasiums_rules():
    check_env(gym.make(GRID).unwrapped)


def test_the_exact_values(policies):
    assert value(MDP.plan(REWARDS)) == OPTIMUM
    assert [value(policy) for policy in policies] == LEARNER_VALUES


@pytest.mark.parametrize("stages", [slice(0, 2), slice(2, 4), slice(0, 4)])
def test_exact_lfl_has_no_regret(policies, stages):
    reward = exact_reward(MDP, policies[stages])
    assert value(MDP.plan(reward)) == OPTIMUM
    assert distance(reward) < 1e-9


def test_without_the_divergence_lfl_only_repeats_the_policy(policies):
    assert value(MDP.plan(MDP.alpha * policies[1])) == LEARNER_VALUES[1]
    assert distance(MDP.alpha * policies[1]) > 0.1


def test_correlation_and_epic_misjudge_the_exact_reward(policies):
    def epic_form(reward):
        means = reward.mean(axis=1)
        return (reward + MDP.gamma * DYNAMICS @ means - means[:, None]).ravel()

    reward = exact_reward(MDP, policies[:2])
    assert round(np.corrcoef(reward.ravel(), REWARDS.ravel())[0, 1], 2) == 0.03
    correlation = np.corrcoef(epic_form(reward), epic_form(REWARDS))[0, 1]
    assert round(np.sqrt((1 - correlation) / 2), 3) == 0.425


@pytest.mark.parametrize("seed", range(3))
def test_starc_ignores_shaping_and_scale_and_nothing_else(seed):
    rng = np.random.default_rng(seed)
    reward, other = rng.standard_normal((2, 25, 4))
    potential = rng.normal(0, 10, 25)
    shaping = MDP.gamma * DYNAMICS @ potential - potential[:, None]
    assert distance(3 * reward + shaping + 7, reward) < 1e-9
    assert distance(-reward, reward) == pytest.approx(2)
    assert distance(shaping, reward) == pytest.approx(1)
    assert distance(reward, other) == distance(other, reward) > 1


def test_the_recorded_learner_is_the_exact_one(recording, policies):
    folders = sorted((recording / "stages").iterdir())
    assert [value(policy_table(onlooker.load_policy(f))) for f in folders] == LEARNER_VALUES
    demos = onlooker.load_demos(recording)
    assert (demos.features @ REWARDS[:, 0] == demos.rewards).all()
    counts = action_counts(demos)
    expected = counts.sum(axis=2, keepdims=True) * np.exp(policies)
    assert counts.sum(axis=(1, 2)).tolist() == [1000] * 4
    assert (np.abs(counts - expected) < 4 * np.sqrt(expected) + 1).all()


def test_spi_resumes_and_starts_from_a_policy(recording, tmp_path):
    options = {"learner": "spi", "threads": 1, "settings": {"stage_steps": 5}}
    onlooker.train(GRID, tmp_path, steps=5, **options)
    onlooker.train(GRID, tmp_path, steps=15, resume=True, **options)
    assert value(policy_table(onlooker.load_policy(tmp_path))) == LEARNER_VALUES[3]
    first = recording / "stages" / "000001"
    onlooker.train(GRID, tmp_path, init=first, steps=5, force=True, **options)
    assert value(policy_table(onlooker.load_policy(tmp_path))) == LEARNER_VALUES[2]


def test_spi_learns_only_from_its_objective(tmp_path):
    options = {"learner": "spi", "threads": 1, "settings": {"stage_steps": 5}}
    onlooker.train(GRID, tmp_path, reward="constant", steps=10, **options)
    assert value(policy_table(onlooker.load_policy(tmp_path))) == LEARNER_VALUES[0]


def small_problem():
    """Three stages on two states and two actions, with nothing symmetric."""
    rng = np.random.default_rng(0)
    arrays = rng.integers(1, 9, (3, 2, 2)), rng.uniform(0.2, 0.5, (2, 2, 2)), np.zeros((2, 2, 0))
    counts = Counts(*(torch.tensor(each, dtype=torch.float64) for each in arrays))
    return torch.tensor(rng.normal(0, 0.3, 6)), counts


def test_the_derivatives_are_those_of_the_first_release():
    gradient, curvature = TabularLfL().derivatives(*small_problem())
    np.testing.assert_allclose(gradient, FIRST_GRADIENT, rtol=1e-6)
    np.testing.assert_allclose(curvature[0], FIRST_CURVATURE, rtol=1e-5, atol=1e-8)


def test_the_unrolled_policies_and_their_gradient_with_endings():
    at, counts = small_problem()
    counts = counts._replace(endings=1 - counts.dynamics.sum(2, keepdim=True))
    at, method = torch.cat([at[:2], torch.ones(1), at[2:]]), TabularLfL()
    logs, mdp = (
        method.log_policies(at, counts).numpy(),
        replace(MDP, dynamics=counts.dynamics.numpy()),
    )
    rewards = at[:2, None].numpy() + counts.endings[:, :, 0].numpy()
    np.testing.assert_allclose(logs[1:], [mdp.improve(rewards, each) for each in logs[:2]])
    expected = approx_fprime(at.numpy(), lambda x: method.loss(torch.tensor(x), counts).item())
    np.testing.assert_allclose(method.derivatives(at, counts)[0], expected, rtol=1e-4)


def test_the_likelihood_stays_on_its_device(recording):
    counts = Counts.of(onlooker.load_demos(recording), "meta")
    at = counts.actions.new_zeros(sum(counts.sizes))
    assert TabularLfL().loss(at, counts).is_meta


@pytest.mark.parametrize("setting", [{"smoothing": 3}, {"damping": 1e4}, {"tolerance": 0}])
def test_the_optimisers_settings_change_the_fit(setting):
    _, counts = small_problem()
    usual, changed = (TabularLfL(**each).maximize(counts) for each in ({}, setting))
    assert not torch.equal(usual, changed)


def test_dynamics_are_counted_in_the_demos():
    one_hot = np.eye(2, dtype=np.float32)
    demos = replace(
        demos_of(np.zeros(5)),
        observations=one_hot[[0, 0, 0, 0, 0]],
        actions=np.full(5, 7),
        next_observations=one_hot[[1, 1, 0, 1, 0]],
        terminated=np.arange(5) == 3,
        has_next=np.arange(5) != 4,
        observation_space=spaces.Discrete(2),
        action_space=spaces.Discrete(2, start=7),
    )
    dynamics, endings = counted_dynamics(demos)
    assert dynamics.tolist() == [[[0.25, 0.5], [1, 0]], [[0, 1], [0, 1]]]
    assert endings.tolist() == [[[0.25], [0]], [[0], [0]]]


def test_an_observer_of_samples_passes_the_learner(recording, tmp_path):
    reward, observer = tmp_path / "reward", tmp_path / "observer"
    onlooker.recover(recording, reward, method="lfl-tabular", threads=1)
    options = {"learner": "spi", "threads": 1, "settings": {"stage_steps": 5}}
    onlooker.train(GRID, observer, reward=reward, **options)
    assert value(policy_table(onlooker.load_policy(observer))) > 5
    assert np.argmax(onlooker.inspect(reward)["reward"]["state_rewards"]) == 24


def test_other_tasks_are_refused(choice_demos, tmp_path):
    with pytest.raises(OnlookerError, match=r"spi needs.*Grid-v0.*--learner ppo"):
        onlooker.record("FrozenLake-v1", tmp_path, learner="spi")
    with pytest.raises(OnlookerError, match=r"needs Discrete.*--method lfl"):
        onlooker.recover(choice_demos, tmp_path, method="lfl-tabular")
    onlooker.record("Taxi-v4", tmp_path / "taxi", steps=512, threads=1, settings=SMALL_PPO)
    with pytest.raises(OnlookerError, match="not 3000"):
        onlooker.recover(tmp_path / "taxi", tmp_path / "reward", method="lfl-tabular")
    for task in (TARGET, CHOICE):
        with pytest.raises(OnlookerError, match="not Discrete"):
            onlooker.record(task, tmp_path, features="tabular")
    with pytest.raises(OnlookerError, match="gamma must be at least 0 and below 1"):
        onlooker.record(GRID, tmp_path, learner="spi", settings={"gamma": 1})
