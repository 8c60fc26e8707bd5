"""The exact forms of KLAC and BOPAH, and the losses of the deep ones."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import demos_of, fixed_policy
from first_gradients import OFFLINE, OFFLINE_STEP, assert_same_step, improver_of, stored
from meta_device import READ_BACK, meta_device

from onlooker.irl.models.soft_mdp import log_normalized
from onlooker.irl.offline.actors import CategoricalActions, Outputs
from onlooker.irl.offline.bopah import (
    farthest_points,
    held_out_values,
    importance_weights,
    rbf_features,
)
from onlooker.irl.offline.dynamics import Dynamics
from onlooker.irl.offline.fqe import fitted_returns
from onlooker.irl.offline.iql import IQL
from onlooker.irl.offline.problem import Problem
from onlooker.irl.offline.tabular import Model, divergence, hypergradient, solve
from onlooker.irl.offline.td3_bc import TD3BC, actor_loss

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
    gradients = hypergradient(TRAINING, HELD_OUT, BEHAVIOUR, weights, *solved)
    assert gradients @ features == pytest.approx(gradient, abs=1e-7)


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
    gradients = hypergradient(training, held_out, behaviour, weights, *solved)
    assert gradients == pytest.approx(differences, abs=1e-7)


def test_the_sampled_hypergradient_agrees_with_the_exact_one():
    weights, rng = np.array([0.5, 1]), np.random.default_rng(0)
    log_policy, _ = solve(TRAINING, BEHAVIOUR, weights)
    reward_free, kl = TRAINING._replace(rewards=0 * REWARDS), divergence(log_policy, BEHAVIOUR)
    tables = (
        TRAINING.action_values(log_policy)[..., None],
        np.stack([reward_free.action_values(log_policy, own * kl) for own in np.eye(2)], axis=2),
        HELD_OUT.action_values(log_policy)[..., None],
    )
    drawn = (log_policy + rng.gumbel(size=(200_000, 2, 2))).argmax(axis=2)
    logs = torch.tensor([0, *np.log(weights)], requires_grad=True)  # β, then the ηₖ
    samples = (torch.tensor(table[[0, 1], drawn]) for table in tables)
    values = held_out_values((logs[0] + logs[1:]).exp(), torch.eye(2).double(), *samples)
    (torch.tensor(HELD_OUT.visits(log_policy)) @ values).backward()
    expected = [-0.44109863, 0.5 * -0.24168831, -0.32025447]
    assert logs.grad.tolist() == pytest.approx(expected, rel=0.02)


def test_importance_weights_restart_with_each_episode_and_clip_only_the_ratio():
    ratios, age = np.array([np.log(2), 100, 0, np.log(3), 0]), np.array([0, 1, 2, 0, 1])
    assert importance_weights(ratios, age, 0.5) == pytest.approx([1, 1, np.exp(7) / 4, 1, 1.5])


def test_rbfs_by_hand():
    states, centres = torch.tensor([[0.0], [1], [100]]), torch.tensor([[0.0], [2]])
    far, middle = np.exp(-4), np.exp(-1)
    expected = [[0, 1 / (1 + far), far / (1 + far)], [1 - 2 * middle, middle, middle], [1, 0, 0]]
    np.testing.assert_allclose(rbf_features(states, centres, 0.5), expected, atol=1e-6)


def test_farthest_points_by_hand():
    states = np.array([[1.0], [2], [9], [4], [-1]])
    assert farthest_points(states, 4)[:, 0].tolist() == [1, 9, 4, -1]


@pytest.mark.parametrize("case", OFFLINE)
def test_the_losses_have_the_gradients_that_were_derived_by_hand(case):
    improver = improver_of(case)
    for name, array in stored(case, "before").items():
        improver.arrays()[name][...] = array
    improver.advance(OFFLINE_STEP - 1, OFFLINE_STEP)
    assert_same_step(improver.arrays(), case)


@pytest.mark.parametrize("case", ["bopah-gaussian", "bopah-categorical"])
def test_every_tensor_of_a_step_is_on_the_device(case):
    with meta_device():
        improver = improver_of(case, lambda problem: replace(problem, device="meta"))
        assert improver.advance(OFFLINE_STEP - 1, OFFLINE_STEP)["kl"] == READ_BACK
        assert (improver.survey(np.zeros((2, 3)))["kl_weight"] == READ_BACK).all()
        clone, problem, rng = improver.clone, improver.problem, improver.rng
        assert fitted_returns([clone.actor()], clone, problem, 1, 0, lambda _: None).any()
        models = Dynamics(problem, problem.training, 2, 1, rng)
        assert models.simulate(clone.actor(), np.ones(3), 2, 0).returns.shape == (2, 3)
    assert all(each.is_meta for name, each in improver.tensors().items() if "logs." not in name)


def test_the_categorical_actors_gradient_is_unbiased():
    actions, count = CategoricalActions(fixed_policy([0, 0, 0]).choices, "cpu"), 50_000
    logits, q = torch.tensor([0.5, 0, -1], requires_grad=True), torch.tensor([1.0, 4, -2])
    pi, uniform = Outputs(logits.expand(count, 3), torch.zeros(0)), torch.zeros(count, 3)
    drawn = actions.sample(pi, uniform, np.random.default_rng(0), actions.draws)
    sampled = (2 * actions.kl(pi, uniform) - actions.expectation(pi, drawn, drawn @ q)).mean()
    exact = (logits.softmax(0) * (2 * (3 * logits.softmax(0)).log() - q)).sum()
    found, expected = (torch.autograd.grad(loss, logits)[0] for loss in (sampled, exact))
    np.testing.assert_allclose(found, expected, atol=0.015)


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


def test_the_losses_of_iql_by_hand():
    u, log_probs = torch.tensor([-1.0, 3]), torch.tensor([-2.0, -1])  # standardised, u is ∓1
    assert IQL(expectile=0.7).value_loss(u).item() == pytest.approx((0.3 + 0.7 * 9) / 2)
    assert IQL(beta=np.log(2)).actor_loss(u, log_probs).item() == pytest.approx((1 + 2) / 2)
    assert IQL(beta=np.log(4), max_weight=3).actor_loss(u, log_probs).item() == pytest.approx(1.75)
    assert IQL(beta=0).actor_loss(u, log_probs).item() == 1.5


def test_the_losses_of_td3_bc_by_hand():
    distances, q = torch.tensor([[1.0, 3], [0, 2]]), torch.tensor([[[4.0], [1]], [[3], [2]]])
    assert TD3BC(critic_penalty=0.5).next_value(q, distances).tolist() == [[3 - 2.5], [1 - 1]]
    q = torch.tensor([-2.0, 6], requires_grad=True)
    loss = actor_loss(q, distances, alpha=2, least_q=1)
    assert loss.item() == 3.5 - 2 / 4 * 2
    assert torch.autograd.grad(loss, q)[0].tolist() == [-0.25, -0.25]  # λ is a constant
    assert actor_loss(q, distances, alpha=2, least_q=8).item() == 3.5 - 2 / 8 * 2
