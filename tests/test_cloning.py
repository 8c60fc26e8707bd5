"""The likelihood, and `bc`."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import demos_of
from gymnasium import spaces
from toys import CHOICE, TARGET

import onlooker
from onlooker.irl.accel.likelihood import categorical_gradient, gaussian_gradient
from onlooker.irl.methods.cloning import Cloner, split_by_episode
from onlooker.irl.methods.cloning_loss import AutogradSteps
from onlooker.irl.methods.from_expert.bc import BC
from onlooker.irl.runtime import Runtime


def test_the_censored_likelihood_and_its_gradient():
    rng = np.random.default_rng(0)
    means, actions = rng.standard_normal((2, 30, 2), np.float32)
    actions[0], log_std = 40, np.array([-0.3, 0.4], np.float32)
    censored = rng.integers(-1, 2, (30, 2), np.int8)
    censored[0] = 1  # so far in the tail that its mass underflows
    mean, log_stds = (torch.tensor(x, dtype=float, requires_grad=True) for x in (means, log_std))
    normal, side = torch.distributions.Normal(mean, log_stds.exp()), torch.tensor(censored)
    tail = torch.special.log_ndtr(side * (mean - torch.tensor(actions)) / log_stds.exp())
    expected = -torch.where(side == 0, normal.log_prob(torch.tensor(actions)), tail).sum() / 30
    expected.backward()

    log_std_gradient = np.empty(2, np.float32)
    loss = gaussian_gradient(means, actions, censored, log_std, log_std_gradient)
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    np.testing.assert_allclose(means, mean.grad, rtol=1e-4, atol=1e-7)
    np.testing.assert_allclose(log_std_gradient, log_stds.grad, rtol=1e-4)


def test_the_categorical_likelihood_by_hand():
    logits = np.log(np.array([[1, 3], [1, 1]], np.float32)) + 50
    assert categorical_gradient(logits, np.array([[1], [0]]), np.array([0, 2])) == pytest.approx(
        np.log(8 / 3) / 2, 1e-4
    )
    np.testing.assert_allclose(logits, [[0.125, -0.125], [-0.25, 0.25]], atol=1e-5)


@pytest.mark.parametrize("space", [spaces.Box(-1, 1, (1,)), spaces.Discrete(3, start=-1)])
def test_the_cloners_fused_steps_match_autograd(space):
    rng = np.random.default_rng(0)
    obs, actions = rng.standard_normal((60, 2), np.float32), rng.normal(size=60).clip(-1, 1)
    demos = demos_of(actions, observations=obs, clipped=True)
    if isinstance(space, spaces.Discrete):
        demos = replace(demos, actions=actions.round().astype(np.int64), action_space=space)
    cloner = Cloner(demos, 0, (8, 5), batch_size=20)
    examples, twin = cloner.examples(demos), cloner._scaled.copy()
    steps, before = AutogradSteps(twin, "cpu", 0, -5), cloner.loss(examples)
    for rows in np.split(rng.permutation(60), 3) * 3:
        cloner.step(examples, rows, 0.01)
        steps.step(*examples, rows, 0.01)
    assert steps.loss(*examples) == pytest.approx(cloner.loss(examples), rel=1e-5)
    assert cloner.loss(examples) < before - 0.005
    np.testing.assert_allclose(cloner.network.parameters, twin.network.parameters, atol=1e-4)


def test_cloning_sees_through_clipping():
    clipped = np.random.default_rng(0).normal(0.9, 0.6, 3000).clip(-1, 1)
    clone = BC(net_arch=(4,)).fit(demos_of(clipped, clipped=True), Runtime()).clone
    found = clone.act(np.zeros((1, 2))).item(), np.exp(clone.log_std).item()
    assert clipped.mean() < 0.75
    assert found == pytest.approx((0.9, 0.6), abs=0.07)


def test_held_out_rows_are_whole_episodes():
    episode = np.tile(np.arange(20), 5)
    training, held_out = split_by_episode(episode, 0.1, np.random.default_rng(0))
    assert (len(training), len(held_out)) == (90, 10)
    assert not set(episode[training]) & set(episode[held_out])


@pytest.mark.parametrize(("task", "demos"), [(TARGET, "target_demos"), (CHOICE, "choice_demos")])
def test_bc_matches_an_expert(task, demos, request, tmp_path):
    expert, clone = tmp_path / "expert", tmp_path / "clone"
    onlooker.record(task, expert, policy=request.getfixturevalue(demos), episodes=25, threads=1)
    onlooker.recover(expert, clone, method="bc", threads=1)
    result = onlooker.evaluate(task, clone, expert=request.getfixturevalue(demos), threads=1)
    assert result["normalized_score"] == pytest.approx(1, abs=0.05)
