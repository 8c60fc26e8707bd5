"""The exact forms of KLAC and BOPAH, and the hand-written gradients of the deep ones."""

import numpy as np
import pytest
import torch
from builders import demos_of, fixed_policy

from onlooker.irl.models.ensemble import Ensemble
from onlooker.irl.models.soft_mdp import log_normalized
from onlooker.irl.offline.actors import CategoricalActions, GaussianActions
from onlooker.irl.offline.bopah import bump_features, importance_weights, state_slopes
from onlooker.irl.offline.problem import Problem
from onlooker.irl.offline.tabular import Model, divergence, hypergradient, solve

REWARDS, START = np.array([[0.5, 0], [0, 1]]), np.array([1.0, 0])
TRAINING = Model(
    np.array([[[0.9, 0.1], [0.2, 0.8]], [[0.7, 0.3], [0.1, 0.9]]]), REWARDS, START, 0.9
)
HELD_OUT = TRAINING._replace(
    dynamics=np.array([[[0.6, 0.4], [0.5, 0.5]], [[0.4, 0.6], [0.8, 0.2]]])
)
BEHAVIOUR = np.log([[0.7, 0.3], [0.4, 0.6]])


@pytest.mark.parametrize(
    ("weights", "value", "first_action", "features", "gradient"),
    [
        ([0.5, 1], 5.30701626, [0.74033572, 0.14828147], np.eye(2), [-0.24168831, -0.32025447]),
        ([0.5, 0.5], 5.42708533, [0.67755733, 0.03381745], np.ones((2, 1)), [0.19257386]),
    ],
)
def test_the_two_state_problem(weights, value, first_action, features, gradient):
    weights = np.array(weights)
    solved = solve(TRAINING, BEHAVIOUR, weights)
    assert HELD_OUT.value(solved[0]) == pytest.approx(value, abs=1e-7)
    assert np.exp(solved[0][:, 0]) == pytest.approx(first_action, abs=1e-7)
    slopes = hypergradient(TRAINING, HELD_OUT, BEHAVIOUR, weights, solved)
    assert slopes @ features == pytest.approx(gradient, abs=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_the_hypergradient_matches_finite_differences(seed):
    rng = np.random.default_rng(seed)
    rewards, start = rng.random((6, 3)), rng.dirichlet(np.ones(6))
    # The seventh successor is the end of the episode.
    training, held_out = (
        Model(rng.dirichlet(np.ones(7), (6, 3))[..., :6], rewards, start, 0.9) for _ in range(2)
    )
    behaviour, weights = log_normalized(rng.normal(size=(6, 3))), rng.uniform(0.1, 2, 6)

    def value(weights):
        return held_out.value(solve(training, behaviour, weights)[0])

    differences = [(value(weights + h) - value(weights - h)) / 2e-5 for h in 1e-5 * np.eye(6)]
    solved = solve(training, behaviour, weights)
    slopes = hypergradient(training, held_out, behaviour, weights, solved)
    assert slopes == pytest.approx(differences, abs=1e-7)


def test_the_sampled_hypergradient_agrees_with_the_exact_one():
    weights, rng = np.array([0.5, 1]), np.random.default_rng(0)
    log_policy, _ = solve(TRAINING, BEHAVIOUR, weights)
    unpaid, charges = TRAINING._replace(rewards=0 * REWARDS), divergence(log_policy, BEHAVIOUR)
    tables = (
        TRAINING.action_values(log_policy)[..., None],
        np.stack([unpaid.action_values(log_policy, own * charges) for own in np.eye(2)], axis=2),
        HELD_OUT.action_values(log_policy)[..., None],
    )
    drawn = (log_policy + rng.gumbel(size=(200_000, 2, 2))).argmax(axis=2)
    slopes = state_slopes(*(table[[0, 1], drawn] for table in tables), np.eye(2), weights)
    expected = [-0.44109863, 0.5 * -0.24168831, -0.32025447]
    assert HELD_OUT.visits(log_policy, START) @ slopes == pytest.approx(expected, rel=0.02)


def test_importance_weights_restart_with_each_episode_and_clip_only_the_ratio():
    ratios, age = np.array([np.log(2), 100, 0, np.log(3), 0]), np.array([0, 1, 2, 0, 1])
    assert importance_weights(ratios, age, 0.5) == pytest.approx([1, 1, np.exp(7) / 4, 1, 1.5])


def test_bumps_by_hand():
    states, centres = np.array([[0.0], [1], [100]]), np.array([[0.0], [2]])
    far, middle = np.exp(-4), np.exp(-1)
    expected = [[0, 1 / (1 + far), far / (1 + far)], [1 - 2 * middle, middle, middle], [1, 0, 0]]
    np.testing.assert_allclose(bump_features(states, centres, 0.5), expected, atol=1e-12)


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_ensemble_and_its_penalties_match_autograd(outputs):
    rng = np.random.default_rng(0)
    ensemble = Ensemble(4, (5, 8, 8, outputs), rng, scale=2, offset=1)
    ensemble.parameters[:] = rng.normal(0, 0.5, len(ensemble.parameters))
    rows = rng.normal(size=(7, 5)).astype(np.float32)
    slope = rng.normal(size=(4, 7, outputs)).astype(np.float32)

    flat = torch.tensor(ensemble.parameters, requires_grad=True)
    inputs = values = torch.tensor(rows).repeat(4, 1, 1).requires_grad_()
    for index, (weights, biases) in enumerate(ensemble.split(flat)):
        values = (values.relu() if index else values) @ weights + biases[:, None]
    values = 2 * values + 1
    loss = (values * torch.tensor(slope)).sum()
    (by_inputs,) = torch.autograd.grad(loss, inputs, retain_graph=True)
    (steepness,) = torch.autograd.grad(values.sum(), inputs, create_graph=True)
    penalty = (steepness.norm(dim=2) - 5**0.5).relu().square().mean(dim=1).sum()
    spread = steepness.square().mean(dim=1).sqrt().sum(dim=1).square().sum()
    (loss + 0.3 * penalty + 0.02 * spread).backward()

    assert penalty > 0
    np.testing.assert_allclose(ensemble(rows), values.detach(), atol=1e-4)
    np.testing.assert_allclose(ensemble.input_slope(slope), by_inputs, atol=1e-4)
    ensemble.backward(slope)
    ensemble.add_smoothness(1, 0.3)
    ensemble.add_sparsity(0.02)
    np.testing.assert_allclose(ensemble.gradient, flat.grad, atol=1e-3)


def test_the_gaussian_actors_gradient_matches_autograd():
    actions = GaussianActions(fixed_policy([0], [0.4]), fixed_policy([0], [0.7]), demos_of([0]))
    outputs, behaviour, weights = (
        np.array([[0.2], [0.9]]),
        np.array([[0.0], [0.5]]),
        np.array([2, 3]),
    )
    unit = np.array([[[0.5], [1.0]]])  # the second action is clipped

    mean = torch.tensor(outputs, requires_grad=True)
    log_std = torch.tensor(np.log([0.4]), requires_grad=True)
    ours = torch.distributions.Normal(mean, log_std.exp())
    kl = torch.distributions.kl_divergence(
        ours, torch.distributions.Normal(torch.tensor(behaviour), 0.7)
    )
    values = 5 * (mean + log_std.exp() * torch.tensor(unit[0])).clip(-1, 1)
    (torch.tensor(weights)[:, None] * kl - values).mean().backward()

    np.testing.assert_allclose(actions.divergence(outputs, behaviour), kl.detach()[:, 0], rtol=1e-5)
    by_input = np.full((1, 2, 1), 5 * 0.7)  # the critic's input is in the behaviour's spreads
    slopes = actions.slopes(outputs, behaviour, weights, 0.4 * unit, None, by_input)
    np.testing.assert_allclose(slopes[0], mean.grad, rtol=1e-5)
    np.testing.assert_allclose(slopes[1], log_std.grad, rtol=1e-5)


def test_the_categorical_actors_gradient_is_unbiased():
    policy, count = fixed_policy([0.5, 0, -1]), 50_000
    actions, paid = CategoricalActions(policy), np.array([1.0, 4, -2])
    outputs, behaviour = np.tile([0.5, 0, -1], (count, 1)), np.zeros((count, 3))
    noise = policy.noise(np.random.default_rng(0), actions.draws, count)
    values = actions.sample(outputs, behaviour, noise) @ paid
    slopes, _ = actions.slopes(outputs, behaviour, np.full(count, 2), noise, values, None)

    logits = torch.tensor([0.5, 0, -1], requires_grad=True)
    chances = logits.softmax(0)
    (chances * (2 * (3 * chances).log() - torch.tensor(paid))).sum().backward()
    np.testing.assert_allclose(slopes.sum(axis=0), logits.grad, atol=0.015)


def test_looking_ahead_stops_where_an_episode_does():
    ends = {"terminated": np.arange(6) == 2, "episode": np.arange(6) // 3}
    rows = np.arange(6)
    problem = Problem(
        demos_of(np.zeros(6), **ends), np.float32([1, 2, 4, 8, 16, 32]), 1, rows, rows, 0.5, 2
    )
    rewards, last, discounts = problem.looking_ahead()
    assert rewards.tolist() == [2, 4, 4, 16, 32, 32]
    assert last.tolist() == [1, 2, 2, 4, 5, 5]
    assert discounts.tolist() == [0.25, 0, 0, 0.25, 0.25, 0.5]
