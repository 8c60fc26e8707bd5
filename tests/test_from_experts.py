"""GAIL, AIRL, DAgger and MaxEnt. test_conformance.py shows that each of them learns."""

import csv
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from builders import demos_of
from gymnasium import spaces
from quick import quick
from safetensors.numpy import load_file
from toys import CLIFF, SLOPE, SMALL_PPO, TARGET

import onlooker
from onlooker.irl.envs.grid import DYNAMICS, GRID, REWARDS, START
from onlooker.irl.envs.rollout import sample_steps
from onlooker.irl.envs.task import Task
from onlooker.irl.learners.ppo import PPO
from onlooker.irl.methods.from_expert.absorption import Absorption, absorbed_share, with_absorption
from onlooker.irl.methods.from_expert.adversarial import AdversarialObjective
from onlooker.irl.methods.from_expert.airl import AIRL, ShapedDiscriminator
from onlooker.irl.methods.from_expert.dagger import held_out_episodes
from onlooker.irl.methods.from_expert.discriminator import Discriminator, absorbing_logits
from onlooker.irl.methods.from_expert.gail import GAIL
from onlooker.irl.methods.from_expert.maxent import MaxEnt, matching_loss
from onlooker.irl.methods.from_expert.maxent_exact import likelihood_loss, visit_shares
from onlooker.irl.methods.from_expert.reservoir import Reservoir
from onlooker.irl.methods.simulator import Simulator
from onlooker.irl.models.endings import Endings
from onlooker.irl.models.soft_mdp import SoftMDP
from onlooker.irl.models.tabular import policy_table, tabular_policy
from onlooker.irl.runtime import Runtime
from onlooker.irl.scoring.episodes import policy_warnings

# What the hand-written derivatives of the first release gave on fixed batches.
FROZEN = load_file(Path(__file__).with_name("reward_gradients.safetensors"))
PENALISED = {"disc_units": 4, "gradient_penalty": 0.7, "sparsity": 0.3, "state_only": False}


class Ledge(gym.Env):
    """From state 1, left falls and right walks to the goal at 4. The third action waits."""

    observation_space, action_space = spaces.Discrete(5), spaces.Discrete(3)

    def __init__(self, listed=False):
        if listed:
            self.P = [[[(1.0, *self.move(s, a))] for a in range(3)] for s in range(5)]
            self.initial_state_distrib = np.eye(5)[1]

    @staticmethod
    def move(state, action):
        state = int(np.clip(state + (-1, 1, 0)[action], 0, 4))
        return state, float(state == 4), state in (0, 4)

    def reset(self, *, seed=None, options=None):
        self.state = 1
        return 1, {}

    def step(self, action):
        self.state, reward, terminated = self.move(self.state, action)
        return self.state, reward, terminated, False, {}


gym.register("Ledge-v0", Ledge, max_episode_steps=20)
LEDGE = "Ledge-v0"


def simulator_of(task):
    return Simulator(task=Task(task).unpaid(), features=None, expert=None, log=lambda *_: None)


def test_a_terminating_step_earns_its_absorbing_state_for_ever():
    rewards, ended = np.array([1.0, 2, 6]), np.array([False, True, False])
    assert with_absorption(rewards, -2, ended, 0.75).tolist() == [1, 2 + 3 * -2, 6]


def test_the_absorbing_states_by_hand():
    assert absorbed_share(np.arange(6) == 5, 0.75) == 0.4
    logits = absorbing_logits(np.array([0.1, 0]), np.array([0.4, 0.4]), np.linspace(-3, 3, 101))
    assert logits == pytest.approx([np.log(0.25), -2.94], abs=1e-4)


def test_a_reservoir_keeps_early_and_late_rows_alike_within_its_bytes():
    kept = Reservoir(most_rows=10**6, most_bytes=8 * 500, rng=np.random.default_rng(0))
    for part in np.arange(10_000).reshape(50, -1):
        kept.add(numbers=part)
    counts = np.bincount(kept.columns()["numbers"] // 2000)
    assert counts.sum() == 500 and counts.min() > 75


def with_frozen(module, name):
    module.network.parameters[:] = FROZEN[name]
    return module.flat


def test_gails_gradient_is_that_of_the_first_release():
    discriminator = Discriminator(GAIL(**PENALISED), demos_of([0, 1]), Runtime())
    weights = with_frozen(discriminator.model.module, "gail.parameters")
    discriminator.mix = lambda _: torch.tensor(FROZEN["gail.mix"])
    discriminator.loss(torch.tensor(FROZEN["gail.rows"])).backward()
    np.testing.assert_allclose(weights.grad, FROZEN["gail.gradient"], rtol=1e-4, atol=1e-5)


def test_airls_gradients_are_those_of_the_first_release():
    discriminator = ShapedDiscriminator(AIRL(alpha=0.3, **PENALISED), demos_of([0, 1]), Runtime())
    g = with_frozen(discriminator.model.module, "airl.g")
    h = with_frozen(discriminator.potential, "airl.h")
    mixes = iter(torch.tensor(FROZEN["airl.mixes"]))
    discriminator.mix = lambda _: next(mixes)
    rows, obs, *rest = (FROZEN[f"airl.{k}"] for k in ("rows", "obs", "discounts", "log_probs"))
    discriminator.loss(torch.tensor(np.column_stack([rows, obs, rows[:, :2], *rest]))).backward()
    np.testing.assert_allclose(g.grad, FROZEN["airl.g_gradient"], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(h.grad, FROZEN["airl.h_gradient"], rtol=1e-4, atol=1e-5)


def test_exact_maxents_gradient_is_that_of_the_first_release():
    dynamics, shares, rewards = (
        torch.tensor(FROZEN[f"maxent.{name}"]) for name in ("dynamics", "shares", "rewards")
    )
    table = rewards.requires_grad_()[:, None].expand(-1, 3)
    loss = likelihood_loss(table, shares, dynamics, SoftMDP(dynamics.numpy(), 0.9, 1.0))
    loss.backward()
    assert loss.item() == pytest.approx(FROZEN["maxent.loss"].item(), abs=1e-6)
    np.testing.assert_allclose(rewards.grad, FROZEN["maxent.gradient"], atol=1e-6)


def test_feature_matching_by_hand():
    weights, own, expert = torch.tensor([[1.0, -2], [3, 1], [1, 2]])
    assert matching_loss(weights, own, expert, ridge=0.2).item() == pytest.approx(1 + 3 + 0.5)


EXACT = {"method": "maxent", "threads": 1, "settings": {"check": False}}


@pytest.mark.parametrize(
    ("method", "listed"), [("airl", False), ("maxent", False), ("maxent", True)]
)
def test_an_expert_shows_which_ending_is_the_goal(method, listed, tmp_path):
    walk = {"terminated": [True] * 20, "task": LEDGE}
    demos = onlooker.Demos.from_arrays([np.arange(1, 5)] * 20, [np.ones(3, int)] * 20, **walk)
    settings = {"env_kwargs": {"listed": True}} if listed else {**SMALL_PPO, "steps": 2048}
    settings |= {"gamma": 0.9, "check": not listed}
    options = {"method": method, "task": LEDGE, "threads": 1, "settings": settings}
    result = onlooker.recover(demos, tmp_path, **options)
    assert ("visit_error" in result) == listed
    assert onlooker.evaluate(LEDGE, tmp_path, episodes=2)["mean_return"] == 1

    def total(*states):
        states = np.array(states)
        actions = np.array([2, 1, 0])[np.diff(states)]
        reward = onlooker.load_reward(tmp_path)
        return reward(states[:-1], actions, states[1:], states[1:] % 4 == 0).sum()

    direct, stalling = total(1, 2, 3, 4), total(1, 2, *[3] * 19)
    assert direct > total(1, 1, 1, 2, 2, 3, 4) and direct > stalling and direct > total(1, 0)


def test_an_unlogged_final_state_is_one_that_a_policy_reached_from_the_same_step():
    def walks(paths, actions):
        flags = {"terminated": [True] * len(paths), "task": LEDGE}
        return onlooker.Demos.from_arrays(list(map(np.array, paths)), actions, **flags)

    expert = walks([[1, 2, 3]] * 3, [np.ones(3, int)] * 3)
    falling, arriving = walks([[1, 0]], [np.array([0])]), walks([[3, 4]], [np.array([1])])
    first, second = (Absorption(expert, 0.9, "auto", 0) for _ in range(2))

    def ends(demos):
        return demos.next_observations[demos.terminated].argmax(axis=1).tolist()

    first.observe(falling)
    assert ends(first.expert) == [3] * 3
    first.observe(arriving)
    second.restore(first.state())
    second.observe(falling)
    assert ends(first.expert) == ends(second.expert) == [4] * 3 and ends(expert) == [3] * 3


@pytest.mark.parametrize(
    "change", [{"mean_length": 25}, {"mean_length": 80}, {"terminated": 0.2}, {"success_rate": 0.1}]
)
def test_a_policy_that_ends_unlike_the_demos_gets_a_warning(change):
    theirs = {"mean_length": 42, "terminated": 1, "success_rate": None}
    alike = {"mean_length": 45, "terminated": 0.9, "success_rate": 0.9}
    assert not policy_warnings({"policy_episodes": alike, "demos_episodes": theirs})
    assert policy_warnings({"policy_episodes": alike | change, "demos_episodes": theirs})


def test_under_exact_maxent_a_long_way_to_the_goal_beats_a_quick_fall(tmp_path):
    lake, expert = "FrozenLake-v1", [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
    for name, policy in (("expert", expert.__getitem__), ("fall", lambda _: 1)):
        onlooker.record(lake, tmp_path / name, policy=policy, episodes=30, threads=1)
    onlooker.recover(tmp_path / "expert", tmp_path / "found", task=lake, **EXACT)
    reward = onlooker.load_reward(tmp_path / "found")
    logs = [onlooker.load_demos(tmp_path / name) for name in ("expert", "fall")]
    good, bad = (reward.on_steps(log.transitions(), log.actions).sum() for log in logs)
    assert good > bad


def test_exact_maxent_names_the_settings_that_it_cannot_use(tmp_path):
    demos = onlooker.Demos.from_arrays([np.arange(1, 5)], [np.ones(3, int)], task=LEDGE)
    settings = {"env_kwargs": {"listed": True}, "gamma": 0.5, "n_epochs": 2}
    options = {"method": "maxent", "task": LEDGE, "steps": 99, "settings": settings}
    assert "no effect: n_epochs, steps." in str(onlooker.recover(demos, tmp_path, **options))


def test_changed_settings_reach_the_generator_or_are_refused():
    assert GAIL(from_clone=False).learner() == PPO(n_steps=256, log_std_init=-1.5)
    assert MaxEnt(generator="trgppo").learner().ent_coef == 0.003
    assert AIRL(generator=PPO(n_envs=2), gamma=0.5).learner() == PPO(n_envs=2, gamma=0.5)
    sac = GAIL(generator="sac", gamma=0.5, generator_kwargs={"tau": 0.3}).learner()
    assert (sac.gamma, sac.tau, sac.learning_rate) == (0.5, 0.3, type(sac)().learning_rate)
    with pytest.raises(onlooker.OnlookerError, match=r"generator sac cannot.*clip_range"):
        GAIL(generator="sac", clip_range=0.1)
    with pytest.raises(onlooker.OnlookerError, match="both"):
        GAIL(gamma=0.5, generator_kwargs={"gamma": 0.6})


def test_short_rollouts_are_gathered_and_old_steps_get_new_rewards():
    settings, simulator = GAIL(generator="sac", reward_interval=12), simulator_of(TARGET)
    discriminator = Discriminator(settings, demos_of(np.ones(20)), Runtime())
    objective = AdversarialObjective(discriminator, settings, simulator)
    objective.current_policy = lambda: None
    steps, relabelled = sample_steps(simulator.task), []
    for _ in range(4):
        given = objective(steps)
        relabelled.append(objective.relabel(steps.transitions, steps.sampled_actions))
        np.testing.assert_allclose(given, relabelled[-1], atol=1e-6)
    assert len(objective.metrics) == 2
    assert (relabelled[1] == relabelled[2]).all() and (relabelled[2] != relabelled[3]).all()


@pytest.mark.parametrize("method", ["gail", "airl"])
def test_sac_as_the_generator_learns(method, climbing_demos, tmp_path):
    settings = {"generator": "sac", "generator_kwargs": quick("sac"), "from_clone": False}
    settings |= {"reward_interval": 256, "disc_units": 16, "disc_batch_size": 64}
    settings |= {"check": False, "refit_networks": 1} if method == "airl" else {}
    options = {"method": method, "task": SLOPE, "steps": 1024, "threads": 1}
    result = onlooker.recover(climbing_demos[SLOPE], tmp_path / "out", settings=settings, **options)
    assert onlooker.evaluate(SLOPE, tmp_path / "out", episodes=2)["mean_return"] > 4
    if method == "airl":
        assert "sac gives no log-probability" in " ".join(result["notes"])
        with pytest.raises(onlooker.OnlookerError, match="Set alpha=0"):
            settings["alpha"] = 0.5
            onlooker.recover(climbing_demos[SLOPE], tmp_path / "no", settings=settings, **options)


def test_an_outside_algorithm_as_the_generator_learns(climbing_demos, tmp_path):
    own = {"n_envs": 4, "n_steps": 64, "stage_steps": 256, "n_epochs": 4, "learning_rate": 3e-3}
    settings = {"generator": "stable_baselines3:PPO", "generator_kwargs": own, "gamma": 0.5}
    settings |= {"from_clone": False, "reward_interval": 256, "disc_steps": 4}
    options = {"method": "gail", "task": SLOPE, "steps": 1536, "threads": 1, "settings": settings}
    onlooker.recover(climbing_demos[SLOPE], tmp_path, **options)
    assert onlooker.evaluate(SLOPE, tmp_path, episodes=2)["mean_return"] > 4


@pytest.mark.parametrize("method", ["gail", "airl"])
@pytest.mark.parametrize("survives", [True, False])
def test_the_expert_decides_survival(method, survives, tmp_path):
    """The discriminator sees only noise here, so all it knows comes from the absorbing state."""
    steps = 400
    obs, ends = np.random.default_rng(0).random((2, steps, 1)), np.arange(steps) % 10 == 9
    demos = onlooker.Demos.from_arrays(
        obs[0],
        np.full(steps, int(not survives)),
        next_observations=obs[1],
        terminated=np.full(steps, not survives),
        truncated=ends & survives,
        task=CLIFF,
    )
    settings = {**SMALL_PPO, "from_clone": False, "state_only": True, "disc_steps": 2}
    settings |= {"refit": False, "check": False} if method == "airl" else {}
    onlooker.recover(demos, tmp_path, method=method, task=CLIFF, steps=4096, settings=settings)
    length = onlooker.evaluate(CLIFF, tmp_path, stochastic=True)["mean_length"]
    assert length > 7 if survives else length < 1.3


def test_endings_that_are_called_bad_are_no_relief():
    steps = np.arange(8)
    expert = replace(demos_of(np.zeros(8)), terminated=steps % 2 == 1, episode=steps // 2)
    absorption = Absorption(expert, 0.9, "bad", seed=0)
    absorption.observe(expert)
    reward = onlooker.linear_reward(expert, np.zeros(expert.observations.shape[1]))
    reward.set_endings(Endings.everywhere(0.0), shift=-1.0)
    absorption.value_endings(reward)
    assert reward.on_steps(expert.transitions(), expert.actions).min() == 0


def test_a_state_only_reward_ignores_the_action_and_the_log_shows_progress(target_demos, tmp_path):
    settings = {**SMALL_PPO, "state_only": True, "eval_freq": 512, "disc_steps": 2}
    onlooker.recover(
        target_demos, tmp_path, method="airl", task=TARGET, steps=1024, settings=settings
    )
    demos, reward = onlooker.load_demos(target_demos), onlooker.load_reward(tmp_path)
    rewards, flipped = (
        reward(demos.observations, sign * demos.actions, demos.next_observations, demos.terminated)
        for sign in (1, -1)
    )
    assert rewards.std() > 0 and (rewards == flipped).all()
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert {"disc_accuracy", "disc_loss", "reward_gap", "approx_kl", "length"} < rows[0].keys()
    assert [bool(row["eval_return"]) for row in rows] == [False, True, False, True]


def test_maxent_matches_the_experts_visits_on_the_grid(tmp_path):
    task, mdp = Task(GRID), SoftMDP(DYNAMICS, 0.96, 0.3)
    expert = tabular_policy(task.observation_space, task.action_space, mdp.plan(REWARDS))
    onlooker.record(GRID, tmp_path / "demos", policy=expert, episodes=20, stochastic=True)
    onlooker.recover(tmp_path / "demos", tmp_path / "out", task=GRID, **EXACT)
    found = policy_table(onlooker.load_policy(tmp_path / "out"))
    shown = onlooker.load_demos(tmp_path / "demos").observations.mean(axis=0, dtype=float)
    np.testing.assert_allclose(visit_shares(mdp, found, np.eye(25)[START], 1000), shown, atol=1e-3)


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


def test_dagger_holds_out_the_same_episodes_as_its_data_grows():
    def held(count):
        rows = np.zeros((count, 1), np.float32)
        return held_out_episodes(onlooker.Demos.from_arrays(rows, rows, episode=range(count)), 5)

    assert (held(5), held(12), held(26)) == ([0], [0, 5], [0, 5, 15, 25])
