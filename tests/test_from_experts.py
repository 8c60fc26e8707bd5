"""GAIL, AIRL, DAgger, MaxEnt and D-REX. test_conformance.py shows that each of them learns."""

import csv

import numpy as np
import pytest
import torch
from builders import demos_of
from gymnasium import spaces
from scipy.optimize import approx_fprime
from toys import CLIFF, SLOPE, SMALL_PPO, STAGE, TARGET

import onlooker
from onlooker.irl.envs.grid import DYNAMICS, GRID, REWARDS, START
from onlooker.irl.envs.task import Task
from onlooker.irl.methods.from_expert.adversarial import absorbed_share, with_absorption
from onlooker.irl.methods.from_expert.airl import AIRL, ShapedDiscriminator, Steps
from onlooker.irl.methods.from_expert.discriminator import absorbing_logit
from onlooker.irl.methods.from_expert.maxent_exact import loss, visit_shares
from onlooker.irl.models.soft_mdp import SoftMDP
from onlooker.irl.models.tabular import policy_table, tabular_policy


def test_a_constant_added_to_every_state_changes_no_reward():
    rewards, ended = np.array([1.0, 2, 6]), np.array([False, True, False])
    assert with_absorption(rewards, 1, ended, 0.75).tolist() == [-2, -1 + 3 * -2, 3]
    assert with_absorption(rewards - 50, 1 - 50, ended, 0.75).tolist() == [-2, -7, 3]


def test_the_absorbing_state_by_hand():
    assert absorbed_share(np.arange(6) == 5, 0.75) == 0.4
    others = np.linspace(-3, 3, 101)
    assert absorbing_logit(0.1, 0.4, others) == pytest.approx(np.log(0.25), abs=1e-4)
    assert absorbing_logit(0, 0.4, others) == pytest.approx(-2.94)


def test_airls_gradients_match_autograd():
    rng = np.random.default_rng(0)
    judge = ShapedDiscriminator(
        AIRL(disc_units=4, alpha=0.3, state_only=False), demos_of([0, 1]), 0
    )
    steps = Steps(*(rng.normal(size=(6, width)).astype(np.float32) for width in (3, 2, 1, 1)))
    networks = judge.network, judge.potential
    for network in networks:
        network.parameters[:] = rng.normal(size=len(network.parameters))
    flats = [torch.tensor(network.parameters, requires_grad=True) for network in networks]

    def output(which, values):
        for index, (weights, biases) in enumerate(networks[which].split(flats[which])):
            values = (values.relu() if index else values) @ weights[0] + biases[0]
        return values

    rows, states, discounts, log_probabilities = map(torch.tensor, steps)
    shaping = discounts * output(1, rows[:, :2]) - output(1, states)
    logits = output(0, rows) + shaping - 0.3 * log_probabilities
    labels = torch.tensor([1.0, 1, 1, 0, 0, 0])
    torch.nn.functional.binary_cross_entropy_with_logits(logits[:, 0], labels).backward()
    judge.gradients(steps)
    for network, flat in zip(networks, flats, strict=True):
        np.testing.assert_allclose(network.gradient, flat.grad, atol=1e-4)


@pytest.mark.parametrize("method", ["gail", "airl"])
@pytest.mark.parametrize("survives", [True, False])
def test_the_expert_decides_survival(method, survives, tmp_path):
    """The judge sees only noise here, so all that it knows comes from the absorbing state."""
    steps = 400
    seen, ends = np.random.default_rng(0).random((2, steps, 1)), np.arange(steps) % 10 == 9
    demos = onlooker.Demos.from_arrays(
        seen[0],
        np.full(steps, int(not survives)),
        next_observations=seen[1],
        terminated=np.full(steps, not survives),
        truncated=ends & survives,
        task=CLIFF,
    )
    settings = {**SMALL_PPO, "from_clone": False, "state_only": True}
    onlooker.recover(demos, tmp_path, method=method, task=CLIFF, steps=4096, settings=settings)
    length = onlooker.evaluate(CLIFF, tmp_path, stochastic=True)["mean_length"]
    assert length > 7 if survives else length < 1.3


def test_a_state_only_reward_ignores_the_action_and_the_log_shows_progress(target_demos, tmp_path):
    settings = {**SMALL_PPO, "state_only": True, "eval_freq": 512}
    onlooker.recover(
        target_demos, tmp_path, method="airl", task=TARGET, steps=1024, settings=settings
    )
    demos, reward = onlooker.load_demos(target_demos), onlooker.load_reward(tmp_path)
    paid, flipped = (
        reward(demos.observations, sign * demos.actions, demos.next_observations, demos.terminated)
        for sign in (1, -1)
    )
    assert paid.std() > 0 and (paid == flipped).all()
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert {"disc_accuracy", "disc_loss", "reward_gap", "approx_kl", "length"} < rows[0].keys()
    assert [bool(row["eval_return"]) for row in rows] == [False, True, False, True]


@pytest.mark.parametrize("seed", range(3))
def test_the_maxent_gradient_matches_finite_differences(seed):
    rng = np.random.default_rng(seed)
    mdp = SoftMDP(rng.dirichlet(np.ones(6), (5, 3))[..., :5], 0.9, 1.0)
    rewards, shares = rng.normal(size=5), rng.dirichlet(np.ones(15)).reshape(5, 3)
    differences = approx_fprime(rewards, lambda x: loss(x, shares, mdp)[0], 1e-6)
    np.testing.assert_allclose(loss(rewards, shares, mdp)[1], differences, atol=1e-5)


def test_maxent_matches_the_experts_visits_on_the_grid(tmp_path):
    world, mdp = Task(GRID), SoftMDP(DYNAMICS, 0.96, 0.3)
    expert = tabular_policy(world.observation_space, world.action_space, mdp.plan(REWARDS))
    onlooker.record(GRID, tmp_path / "demos", policy=expert, episodes=20, stochastic=True)
    onlooker.recover(tmp_path / "demos", tmp_path / "out", method="maxent", task=GRID)
    found = policy_table(onlooker.load_policy(tmp_path / "out"))
    shown = onlooker.load_demos(tmp_path / "demos").observations.mean(axis=0, dtype=float)
    np.testing.assert_allclose(visit_shares(mdp, found, np.eye(25)[START], 1000), shown, atol=1e-3)


def test_drex_ignores_recorded_features_and_checks_itself(tmp_path):
    shown = {"steps": 2 * STAGE, "features": "toys:push_features", "settings": SMALL_PPO}
    onlooker.record(SLOPE, tmp_path / "demos", **shown)
    small = {"task": SLOPE, "steps": 3000, "settings": {"noise_levels": 5, "gradient_steps": 20}}
    result = onlooker.recover(tmp_path / "demos", tmp_path / "out", method="drex", **small)
    assert not onlooker.load_reward(tmp_path / "out").feature_names
    assert result["held_out_accuracy"] is not None


def test_dagger_follows_the_expert_and_not_the_demos(target_demos, tmp_path):
    backwards = demos_of(np.full(20, -1), action_space=spaces.Box(-1, 1, (1,)))
    asked = {"task": TARGET, "expert": target_demos, "steps": 1000, "settings": {"rounds": 3}}
    result = onlooker.recover(backwards, tmp_path, method="dagger", **asked)
    assert 900 < result["simulator_steps"] <= 1000
    assert onlooker.evaluate(TARGET, tmp_path, expert=target_demos)["normalized_score"] > 0.9


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--method=gail"], "name it with --task. With no simulator, use --method bc"),
        (
            ["--method=dagger", "--task", TARGET],
            "--expert. With only its episodes, use --method gail",
        ),
        (["--method=bc", "--expert=anything"], "Drop --expert"),
        (["--method=bc", "--steps=5"], "Drop --steps"),
        (["--method=airl", "--task=Pendulum-v1"], "Use the task that it was made for"),
    ],
)
def test_a_need_that_is_not_met_points_to_what_fits(
    command, target_demos, tmp_path, words, message
):
    result = command("recover", target_demos, "--out", tmp_path / "out", *words)
    assert result.exit_code == 1 and message in result.stderr
    assert not (tmp_path / "out").exists()
