"""`compare` and `explain`, on rewards whose answers are known."""

import json

import numpy as np
import pytest
import torch
from gymnasium import spaces

import onlooker
from onlooker import Demos, OnlookerError
from onlooker.irl.scoring.starc import starc_distance

GAMMA = 0.99
MEASURES = ("segment_correlation", "advantage_correlation", "epic", "starc")


def drifts(width=3, episodes=40, length=80, seed=0):
    """The action moves obs[0]. Some episodes terminate."""
    rng, rows = np.random.default_rng(seed), []
    for episode in range(episodes):
        obs = rng.normal(size=width)
        for time in range(length):
            action = rng.uniform(-1, 1, 1)
            next_obs = 0.9 * obs + 0.3 * rng.normal(size=width) + np.eye(width)[0] * action / 2
            ends = next_obs[0] > 2.2
            rows.append((obs, action, obs := next_obs, ends, time == length - 1, episode))
            if ends:
                break
    obs, actions, next_obs, terminated, last, episode = map(np.array, zip(*rows, strict=True))
    return Demos.from_arrays(
        obs,
        actions,
        next_observations=next_obs,
        rewards=plain(obs, actions, next_obs, terminated, {}),
        terminated=terminated,
        truncated=last & ~terminated,
        episode=episode,
        action_space=spaces.Box(-1, 1, (1,)),
    )


def plain(obs, actions, next_obs, terminated, info):
    return -np.square(next_obs[:, 0]) - 0.3 * np.square(actions[:, 0])


def shaped(obs, actions, next_obs, terminated, info):
    def potential(states):
        return 40 * np.sin(3 * states[:, 1].astype(float)) * states[:, 0] + 7

    shaping = GAMMA * ~terminated * potential(next_obs) - potential(obs)
    return 3 * plain(obs, actions, next_obs, terminated, info) + shaping


DEMOS = drifts()


def measures(first, second, demos=DEMOS, **settings):
    (pair,) = onlooker.compare(first, second, demos=demos, settings=settings)["pairs"]
    return pair


def test_a_shaped_and_scaled_twin_is_the_same_reward():
    assert DEMOS.terminated.any()
    pair = measures(plain, shaped)
    assert [pair[name] for name in MEASURES[1:]] == pytest.approx([1, 0, 0], abs=1e-4)
    assert pair["segment_correlation"] < 0.95


def test_shaping_changes_no_distance_to_a_third_reward():
    def third(obs, actions, next_obs, terminated, info):
        return -np.abs(next_obs[:, 0] - 0.5) + actions[:, 0] * obs[:, 2]

    before, after = measures(plain, third), measures(shaped, third)
    assert 0.2 < before["epic"] == pytest.approx(after["epic"], abs=1e-4)
    for name in ("advantage_correlation", "starc"):
        assert before[name] == pytest.approx(after[name], abs=0.05)
    for name in MEASURES:
        low, high = before[f"{name}_interval"]
        assert low < before[name] < high


def test_opposite_rewards_are_as_far_apart_as_can_be():
    pair = measures(plain, lambda *step: -plain(*step))
    assert [pair[name] for name in MEASURES] == pytest.approx([-1, -1, 1, 2], abs=1e-4)


def test_epic_of_rewards_of_independent_actions_is_worked_by_hand():
    # Var a = 1/3, Var a² = 4/45 and they are uncorrelated, so ρ = √((1/3) / (1/3 + 4/45)).
    pair = measures(lambda o, a, *_: a[:, 0], lambda o, a, *_: a[:, 0] + a[:, 0] ** 2)
    assert pair["epic"] == pytest.approx(np.sqrt((1 - np.sqrt(15 / 19)) / 2), abs=0.01)


def test_starc_agrees_with_the_tabular_one_on_a_ring():
    rng, count = np.random.default_rng(0), 16_000
    actions = rng.integers(2, size=count)
    states = np.append(0, np.cumsum(2 * actions - 1)) % 5
    both = {"observation_space": spaces.Discrete(5), "action_space": spaces.Discrete(2)}
    demos = Demos.from_arrays(states, actions, **both)
    tables = rng.normal(size=(2, 5, 2))
    dynamics = np.eye(5)[(np.arange(5)[:, None] + [-1, 1]) % 5]
    rewards = [lambda o, a, *_, table=table: table[o.argmax(1), a] for table in tables]
    pair = measures(*rewards, demos=demos, gamma=0.9, gae_lambda=0)
    assert pair["starc"] == pytest.approx(starc_distance(*tables, dynamics, 0.9), abs=0.05)


def test_a_constant_prefers_nothing():
    demos = DEMOS.select(~DEMOS.terminated)
    pair = measures(plain, lambda obs, *_: np.full(len(obs), 2.0), demos=demos)
    assert [pair[name] for name in MEASURES] == [None] * 4


def test_the_logged_reward_is_near_its_function():
    result = onlooker.compare({"mine": plain, "logged": "true"}, demos=DEMOS)
    (pair,) = result["pairs"]
    assert (pair["first"], pair["segment_correlation"]) == ("mine", pytest.approx(1))
    assert pair["epic"] < 0.1 and pair["starc"] < 0.1
    assert "a regression stands in" in result["notes"][-1]


def test_the_episode_that_one_reward_misjudges_comes_first():
    rewards = DEMOS.rewards + 5.0 * (DEMOS.episode == 7)
    demos = Demos(**{**vars(DEMOS), "rewards": rewards})
    assert measures(plain, "true", demos=demos)["episodes"][0]["episode"] == 7


def test_one_long_episode_is_seen_all_along():
    rng, count = np.random.default_rng(0), 20_000
    demos = Demos.from_arrays(np.linspace(0, 1, count)[:, None], rng.uniform(-1, 1, (count, 1)))
    rewards = (lambda o, a, *_: a[:, 0]), (lambda o, a, *_: a[:, 0] * np.sign(0.2 - o[:, 0]))
    assert measures(*rewards, demos=demos, sample_steps=2000)["advantage_correlation"] < 0


def test_a_few_logged_terminations_keep_their_value():
    demos = Demos(**{**vars(DEMOS), "rewards": DEMOS.observations[:, 1] - 10 * DEMOS.terminated})
    assert 0 < demos.terminated.sum() < 20
    values = onlooker.explain("true", demos, settings={"max_curves": 1})["terminal_values"]
    assert values["at_terminations"]["mean"] == pytest.approx(-10, abs=0.3)


def test_a_network_of_two_of_twenty_inputs_is_found_out():
    demos = drifts(width=20, episodes=30)
    layers = torch.nn.Linear(20, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1)

    class Fitted(torch.nn.Sequential):
        def forward(self, obs, action, next_obs, terminated):
            return super().forward(obs)[:, 0]

    torch.manual_seed(0)
    for layer in layers[::2]:
        layer.reset_parameters()
    network, obs = Fitted(*layers), torch.tensor(demos.observations)
    optimizer = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(200):
        optimizer.zero_grad()
        (network(obs, *[None] * 3) - obs[:, 4] * obs[:, 13]).square().mean().backward()
        optimizer.step()
    inputs = onlooker.explain(network, demos)["inputs"]
    assert {each["name"] for each in inputs[:2]} == {"obs[4]", "obs[13]"}
    assert sum(each["importance"] for each in inputs[:2]) > 0.9


def test_importance_curves_and_endings_of_a_known_reward():
    def reward(obs, actions, next_obs, terminated, info):
        return 2 * obs[:, 1] + next_obs[:, 2] - 9 * terminated

    result = onlooker.explain(reward, DEMOS, settings={"observation_names": "x,y,z"})
    first, second, *others = result["inputs"]
    variances = np.array([4, 1]) * DEMOS.observations[:, 1:].var(axis=0)
    assert (first["name"], second["name"]) == ("y", "z")
    assert first["importance"] == pytest.approx(variances[0] / variances.sum(), abs=0.03)
    assert [each["importance"] for each in others] == [0, 0]
    for each, slope in ((first, 2), (second, 1)):
        fitted = np.polyfit(each["curve"]["x"], each["curve"]["rewards"], 1)[0]
        assert fitted == pytest.approx(slope, abs=0.02)
    values = np.array(result["map"]["values"])
    assert result["map"]["x_label"] == "y" and values[-1, -1] > values[0, -1] > values[0, 0]
    assert result["terminal_values"]["at_terminations"]["mean"] == pytest.approx(-9)
    returns = DEMOS.episode_sums(reward(*DEMOS.transitions()))
    assert result["best_episodes"][0]["episode"] == returns.argmax()
    assert result["worst_episodes"][0]["return"] == pytest.approx(returns.min(), rel=1e-4)


def test_a_cosine_and_a_sine_are_one_angle(tmp_path):
    onlooker.record("Pendulum-v1", tmp_path, policy=lambda obs: [obs[2]], episodes=6, threads=1)
    result = onlooker.explain(lambda obs, *_: obs[:, 0], tmp_path)
    angle = result["inputs"][0]
    assert (angle["name"], angle["importance"]) == ("angle", 1)
    assert angle["curve"]["rewards"] == pytest.approx(np.cos(angle["curve"]["x"]), abs=0.02)


def test_the_commands_write_pages_and_files_for_a_paper(
    command, target_demos, target_reward, tmp_path
):
    shared = "--demos", target_demos, "--out"
    shown = command("compare", target_reward, "true", *shared, tmp_path / "a", n_episodes=1)
    assert shown.exit_code == 0 and "STARC" in shown.stdout
    again = command("compare", target_reward, "true", *shared, tmp_path / "a")
    assert "already holds work" in again.stderr
    result = json.loads(command("explain", "true", *shared, tmp_path / "b", "--json").stdout)
    assert result["inputs"][0]["importance"] > 0
    for name in ("a/report.html", "a/paper/distances.tex", "b/paper/input-1.pdf"):
        assert (tmp_path / name).stat().st_size
    assert onlooker.inspect(tmp_path / "b")["kind"] == "explanation"


def test_what_does_not_fit_is_refused_before_any_work(target_reward, choice_demos, tmp_path):
    out = tmp_path / "out"
    with pytest.raises(OnlookerError, match="from 2 to 12 rewards"):
        onlooker.compare(plain, demos=DEMOS, out=out)
    with pytest.raises(OnlookerError, match="The reward"):
        onlooker.compare(target_reward, "true", demos=choice_demos, out=out)
    with pytest.raises(OnlookerError, match="hold no rewards"):
        onlooker.explain("true", Demos(**{**vars(DEMOS), "rewards": None}), out=out)
    with pytest.raises(OnlookerError, match="Did you mean 'gamma'"):
        onlooker.compare(plain, shaped, demos=DEMOS, out=out, settings={"gama": 0.9})
    assert not out.exists()
