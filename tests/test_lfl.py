"""`lfl` and its control, `logprob`."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import demos_of, fixed_policy
from learner_logs import climbing, corridor, fit, in_units, rewards_of, walk
from scipy import stats
from toys import SMALL_PPO, STAGE, TARGET

import onlooker
from onlooker.irl.accel.network import Network
from onlooker.irl.methods.from_learner.lfl import Batch, LfL, lfl_loss
from onlooker.irl.methods.from_learner.logprob import LogProbability
from onlooker.irl.models.modules import FlatModule
from onlooker.irl.runtime import Runtime

QUICK = LfL(last_stages=2, gradient_steps=20)


def loss_on(device, policy, actions):
    """Of one step from (1, 0) to (0, 1), where the potential is 2 s₀ + 3 s₁ and T is 4."""
    potential = Network((2, 1))
    potential.parameters[:] = 2, 3, 0
    columns = [[1, 0]], [actions], [[0, 1]], [0.5], [4]
    batch = Batch(*(torch.tensor(c, dtype=torch.float32, device=device) for c in columns))
    batch = batch._replace(actions=torch.tensor([actions], device=device))
    modules = FlatModule(policy.network, device), FlatModule(potential, device)
    return lfl_loss(*modules, batch, policy.choices)


@pytest.mark.parametrize(
    ("policy", "action", "log_probability"),
    [
        (fixed_policy([1], [2]), 0.5, stats.norm.logpdf(0.5, 1, 2)),
        (fixed_policy(np.log([1, 3])), 1, np.log(0.75)),
    ],
)
def test_the_loss_by_hand_and_on_another_device(policy, action, log_probability):
    expected = (log_probability + 2 - 0.5 * 3 - 4) ** 2
    assert loss_on("cpu", policy, [action]).item() == pytest.approx(expected, rel=1e-5)
    assert loss_on("meta", policy, [action]).is_meta


def test_lfl_targets_by_hand():
    stage = demos_of([0.5, 0.5], terminated=np.array([False, True]))
    before, after = fixed_policy([0], [1]), fixed_policy([1], [2])
    log_probability, divergence = stats.norm.logpdf(0.5, 1, 2), np.log(2) - 0.25
    found = LfL(alpha=0.7, gamma=0.9).targets(stage, before, after)
    assert found == pytest.approx(0.7 * (log_probability + np.array([0.9 * divergence, 0])))


def test_lfl_clones_differ_so_that_the_divergence_counts(target_demos, monkeypatch):
    divergences, targets = [], LfL.targets

    def watched(self, stage, policy, improved):
        divergences.append(policy.divergence(improved, stage.next_observations).mean())
        return targets(self, stage, policy, improved)

    monkeypatch.setattr(LfL, "targets", watched)
    demos = replace(onlooker.load_demos(target_demos), rewards=None)
    LfL(last_stages=3, gradient_steps=1).fit(demos, Runtime())
    assert len(divergences) == 2
    assert min(divergences) > 1e-3


def test_the_lfl_reward_is_positive_on_nearly_all_of_the_last_stage(target_demos, target_reward):
    last = onlooker.load_demos(target_demos).by_stage()[-1]
    reward = onlooker.load_reward(target_reward)
    values = reward(last.observations, last.actions, last.next_observations, last.terminated)
    assert (values > 0).mean() == pytest.approx(0.99, abs=0.005)


def test_an_observer_learns_the_task_from_the_lfl_reward(target_demos, target_reward, tmp_path):
    options = {"steps": 12 * STAGE, "threads": 1, "settings": SMALL_PPO}
    onlooker.train(TARGET, tmp_path, reward=target_reward, **options)
    result = onlooker.evaluate(TARGET, tmp_path, expert=target_demos, stochastic=True, threads=1)
    assert result["normalized_score"] > 1


@pytest.mark.parametrize("method", [replace(QUICK, alpha=0.7), LogProbability()])
def test_units_do_not_change_the_reward(method):
    demos = climbing(stages=2)
    other = in_units(demos, obs=[1e9, 1e-9, 1], actions=[1e-9, 1e6])
    usual, found = (rewards_of(fit(method, each), each) for each in (demos, other))
    np.testing.assert_allclose(found, usual, atol=0.1 * usual.std())


def test_wide_observations_are_screened():
    demos = climbing(width=600, stages=3)
    recovery = fit(QUICK, demos)
    blanked = replace(demos, observations=demos.observations * (np.arange(600) != 300))
    np.testing.assert_array_equal(rewards_of(recovery, blanked), rewards_of(recovery, demos))
    last, first = (rewards_of(recovery, demos.by_stage()[i]).mean() for i in (-1, 0))
    assert last > first + 0.1
    assert "Of 600 observations" in recovery.summary["notes"][0]


@pytest.mark.parametrize("method", [QUICK, LogProbability()])
def test_finishing_earns_more_than_stalling(method):
    recovery = fit(method, corridor())
    finishing, stalling = walk([1] * 4), walk([1, 1, 1, 0] + [1, 0] * 18)
    assert rewards_of(recovery, finishing).sum() > rewards_of(recovery, stalling).sum()
