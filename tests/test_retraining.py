"""What makes an expert's reward teach a fresh agent: the refit, guidance, endings and repair."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from builders import demos_of
from gymnasium import spaces
from quick import quick_method
from toys import SLOPE, SMALL_PPO

import onlooker
from onlooker.features.generic import Term
from onlooker.irl.accel.network import Network
from onlooker.irl.checks.settings import CheckSettings
from onlooker.irl.checks.verdict import Check
from onlooker.irl.interop.onnx_reward import write_reward_onnx
from onlooker.irl.methods.ending_kinds import Evidence, good_endings
from onlooker.irl.methods.from_expert.absorption import Absorption
from onlooker.irl.methods.from_expert.airl import AIRL
from onlooker.irl.methods.from_expert.refit import refitted
from onlooker.irl.methods.usual_ending import exact_ending
from onlooker.irl.models.endings import Endings
from onlooker.irl.models.guided_reward import GuidedReward
from onlooker.irl.models.linear_reward import LinearReward
from onlooker.irl.models.network_reward import NetworkReward
from onlooker.irl.models.normalizer import Normalizer
from onlooker.irl.models.policy import Policy
from onlooker.irl.models.progress_reward import ProgressReward
from onlooker.irl.models.reward import RewardInputs, logged_values
from onlooker.irl.models.reward_files import REWARD_FILE, read_reward, write_reward
from onlooker.irl.settings import as_json

SEEN = spaces.Box(-9, 9, (2,))


def guided(actions, rng):
    base = LinearReward(RewardInputs(SEEN, actions), [Term("linear", 0), Term("alive")], [1, 1])
    return GuidedReward(base, 1.0, 5.0, Policy.create(SEEN, actions, rng), 2.0)


def progress(actions, network):
    potential = NetworkReward(
        RewardInputs(SEEN, actions), Normalizer.identity(2), [network], 7.0, state_only=True
    )
    return ProgressReward(potential, 0.5)


def at(states, terminated=False):
    states = np.asarray(states, np.float32)
    ends = np.broadcast_to(terminated, len(states)).copy()
    changes = {"next_observations": states, "terminated": ends, "observation_space": SEEN}
    return demos_of(np.zeros(len(states)), episode=np.cumsum(ends) - ends, **changes)


@pytest.fixture
def expert(climbing_demos):
    last = onlooker.load_demos(climbing_demos[SLOPE]).by_stage()[-1]
    return replace(last, stage=np.zeros_like(last.stage), rewards=None)


def test_guidance_by_hand():
    reward = guided(spaces.Box(-1, 1, (1,)), np.random.default_rng(0))
    reward.guide.network.parameters[:] = 0
    reward.guide.network.layers[-1][1][:] = 3  # which stands for the bound
    reward.set_endings(Endings.everywhere(10.0), shift=0.25)
    states = np.array([[2, 0], [2, 0], [-4, 0], [8, 0]])
    found = reward(states, [1, 0, 1, 1], states, [False, False, False, True])
    assert found - 0.25 == pytest.approx([0.5 + 1, 0.5 + np.exp(-0.5), -1, 2 + 2 + 10])


def test_progress_by_hand():
    network = Network((2, 1), "tanh")
    network.parameters[:] = [2, 0, 5]
    reward = progress(spaces.Box(-1, 1, (1,)), network)
    reward.set_endings(Endings.everywhere(10.0))
    obs, next_obs = np.array([[0, 0], [3, 1], [3, 1]]), np.array([[2, 4], [3, 1], [2, 1]])
    assert reward(obs, [0, 1, 0], next_obs, [False, False, True]) == pytest.approx([2, 0, 9])


@pytest.mark.parametrize("actions", [spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([3, 2])])
@pytest.mark.parametrize("of_progress", [False, True])
def test_a_reward_is_stored_and_exported_whole(of_progress, actions, tmp_path):
    reward = guided(actions, rng := np.random.default_rng(0))
    guide = reward.guide
    if of_progress:
        reward = progress(actions, Network((2, 8, 1), "tanh").initialize(rng, 1.0))
    guide.network.parameters += rng.normal(0, 0.3, guide.network.parameters.shape)
    reward.set_endings(Endings.everywhere(-3.0), shift=0.5)
    obs, next_obs = rng.normal(0, 3, (2, 50, 2)).astype(np.float32)
    step = obs, guide.act(obs, guide.noise(rng, 50)), next_obs, rng.random(50) < 0.3
    write_reward(reward, tmp_path)
    write_reward_onnx(stored := read_reward(tmp_path / REWARD_FILE), tmp_path / "r.onnx")
    np.testing.assert_allclose(stored(*step), reward(*step), rtol=1e-6)
    session = onnxruntime.InferenceSession(tmp_path / "r.onnx")
    given = {each.name: part for each, part in zip(session.get_inputs(), step, strict=True)}
    np.testing.assert_allclose(session.run(None, given)[0], reward(*step), atol=1e-4)


def test_the_refit_knows_every_policy_and_prefers_the_goal():
    rng, way = np.random.default_rng(0), np.linspace([0, -1], [0, 1], 20)
    shown = at(way, np.arange(20) == 19)
    others = [at(rng.normal([side, 0], 0.5, (200, 2))) for side in (-3, 3)]
    settings = AIRL(steps=150_000, refit_networks=1, disc_batch_size=64)
    reward = refitted(settings, shown, others, Endings.everywhere(1.0), onlooker.Runtime())
    left, right, halfway, goal = logged_values(reward, at([[-3, 0], [3, 0], [0, 0], [0, 1]]))
    assert max(left, right) < halfway < goal


def test_an_ending_that_the_expert_never_shows_is_no_goal():
    """Its imitators come to crash at y = 0 ever sooner, and it arrives at y = 3."""
    rng, ranks = np.random.default_rng(0), np.append(np.linspace(0, 1, 200), np.ones(10))
    states = np.column_stack([rng.normal(size=210), 3.0 * (np.arange(210) >= 200)])
    ongoing = rng.uniform([-2, 0.5], [2, 2.5], (500, 2))
    steps = np.array([9000, 1000])
    found = Evidence(states, ranks, 50 - 40 * ranks, np.zeros(0), np.arange(2.0), steps, ongoing)
    ends = np.array([[0, 0], [0, 3]])
    assert good_endings(found).at(ends).tolist() == [1, 1]
    assert good_endings(found._replace(of_expert=10)).at(ends).tolist() == [0, 1]


@pytest.mark.parametrize(("speed", "is_goal"), [(0.01, True), (0.0, False)])
def test_what_an_experts_endings_have_exactly_in_common_is_the_goal(speed, is_goal):
    """Unless it marks every ending, as a flag for having fallen does."""
    rng = np.random.default_rng(0)
    states, ends = rng.normal(size=(500, 2)), np.arange(500) % 100 == 99
    states[ends, 1] = 0
    shown = replace(at(states, ends), observations=rng.normal(size=(500, 2)))
    assert exact_ending(shown).columns.tolist() == [1]
    assert exact_ending(shown.select(slice(200))) is None
    absorption = Absorption(shown, 0.99, "auto", seed=0)
    absorption.observe(at(np.column_stack([rng.normal(size=50), np.full(50, speed)]), True))
    good = absorption.weigh(imitating=False)
    assert good.at(np.array([[0, 0], [0, 0.01]])).tolist() == [1, 0] if is_goal else good is None


def test_a_wall_that_an_expert_hit_now_and_then_is_no_goal():
    rng = np.random.default_rng(0)
    states, ends = rng.normal(size=(500, 2)), np.isin(np.arange(500), [9, 19, 29])
    states[ends, 1] = 9
    clock = {"truncated": (np.arange(500) % 10 == 9) & ~ends, "episode": np.arange(500) // 10}
    absorption = Absorption(replace(at(states, ends), **clock), 0.99, "auto", seed=0)
    absorption.observe(at(np.column_stack([rng.normal(size=50), [-9, 9] * 25]), True))
    assert absorption.weigh(imitating=False) is None


@pytest.mark.parametrize(
    ("settings", "model"),
    [({}, "guided"), ({"state_only": True}, "network"), ({"refit": False}, "network")],
)
def test_airls_reward_is_guided_unless_told_otherwise(settings, model, expert, tmp_path):
    settings = quick_method("airl") | {"steps": 512, "check": False, "refit_networks": 1} | settings
    found = onlooker.recover(expert, tmp_path, method="airl", task=SLOPE, settings=settings)
    assert onlooker.load_reward(tmp_path).model == model
    assert (found["simulator_steps"] == 512) == ("refit" in settings)


def test_airls_settings_are_stored_as_the_first_release_did():
    assert as_json(AIRL())["state_only"] is True
    assert as_json(AIRL(state_only=True)) != as_json(AIRL())
    assert as_json(AIRL(state_only=False))["state_only"] is False


@pytest.mark.parametrize(("repaired", "verdict"), [(1, "supported"), (-1, "doubtful")])
def test_a_failed_agent_leads_to_a_repair(repaired, verdict, expert):
    failed = []

    def rewarding(sign):
        reward = onlooker.linear_reward(expert, np.array([sign]))
        return onlooker.Recovery(reward=reward, summary={"warnings": []})

    first = rewarding(-1)
    first = replace(
        first, _repair=(first.reward, lambda x: failed.append(x) or rewarding(repaired))
    )
    settings = CheckSettings(check_steps=2048, check_agent=SMALL_PPO)
    check = Check(expert, onlooker.Task(SLOPE), None, settings, onlooker.Runtime())
    found, result = check.of_recovery(first, None)
    assert result["verdict"] == verdict and len(result["check"]["tried"]) == 2
    assert found.reward.weights[0] == repaired and failed[0].next_observations.mean() < 0


def test_maxents_constant_is_what_a_step_of_the_expert_earns(expert, tmp_path):
    settings = quick_method("maxent") | {"steps": 512, "check": False}
    found = onlooker.recover(expert, tmp_path, method="maxent", task=SLOPE, settings=settings)
    (alive,) = (term["weight"] for term in found["terms"] if term["name"] == "alive")
    earned = logged_values(onlooker.load_reward(tmp_path), expert).mean()
    assert alive == pytest.approx(earned, abs=1e-4)
