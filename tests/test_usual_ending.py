"""The learner's usual ending: how it is found, checked for, and valued by the repair."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import onlooker
from onlooker import Demos
from onlooker.features.generic import Term
from onlooker.irl.checks.additions import with_network
from onlooker.irl.checks.repair import Repair
from onlooker.irl.checks.settings import CheckSettings
from onlooker.irl.checks.trials import Trials
from onlooker.irl.methods.usual_ending import bounds_in_words, share_ending_in, usual_ending
from onlooker.irl.models.linear_reward import LinearReward
from onlooker.irl.models.policy import Policy
from onlooker.irl.models.reward import RewardInputs, logged_values


def flights(length, speeds, stage=0):
    """Episodes that terminate with these values of obs[1], or with any where one is None."""
    rng = np.random.default_rng(length)
    states = rng.normal(size=(len(speeds), length + 1, 2))
    for each, speed in zip(states, speeds, strict=True):
        each[-1, 1] = each[-1, 1] if speed is None else speed
    actions = rng.normal(size=(len(speeds), length, 1))
    flags = {"terminated": [True] * len(speeds), "truncated": [False] * len(speeds)}
    steps = Demos.from_arrays(list(states), list(actions), **flags)
    return replace(steps, stage=steps.stage + stage)


def judged(log, random, agent):
    agents = SimpleNamespace(steps=1000, task=replace(log, time_limit=100), deterministic=False)
    agents.random, agents.train = (lambda *_: random), (lambda *_: agent)
    hurry = LinearReward(RewardInputs.of(log), [Term("alive")], np.array([-1.0]))
    found = onlooker.Recovery(reward=hurry, summary={"notes": [], "in_words": ""})
    return Trials.of(log, agents, hurry, [], CheckSettings()), found


CRASHES = flights(80, np.linspace(2, 3, 60))
LANDINGS = flights(20, [0.0] * 90 + [2.5] * 10, stage=1)
LOG = CRASHES.followed_by(LANDINGS)


def test_the_box_is_bounded_only_where_endings_differ_from_other_steps():
    box = usual_ending(LANDINGS)
    assert bounds_in_words(box, LOG) == "obs[1] at 0"
    assert share_ending_in(box, LANDINGS) == 0.9
    assert box.at(np.array([[50, 0], [0, 0.01]])).tolist() == [1, 0]


def test_an_ending_that_no_observation_shows_has_no_box():
    assert usual_ending(flights(20, [None] * 100)) is None
    assert usual_ending(flights(20, [0.0] * 5)) is None


@pytest.mark.parametrize(("speed", "progress"), [(0.0, 1.0), (0.05, 0.0)])
def test_a_gentle_crash_does_not_pass_for_a_landing(speed, progress):
    trials, found = judged(LOG, CRASHES, flights(20, [speed] * 80))
    trial = trials.run(found.reward, "")
    assert trial.progress == pytest.approx(progress)
    missed = "ends 0% of its episodes as the learner ends 90% of its own, with obs[1] at 0"
    assert any(missed in fault for fault in trial.faults) == bool(speed)


def test_where_random_actions_never_fail_any_ending_will_do():
    idle = replace(CRASHES, terminated=CRASHES.terminated & False, truncated=CRASHES.terminated)
    assert judged(LOG, idle, CRASHES)[0].goal is None


@pytest.mark.parametrize("weight", [1, 300])
def test_however_heavy_the_network_landing_beats_stalling_and_stalling_beats_a_crash(weight):
    trials, found = judged(LOG, CRASHES, CRASHES)
    clone = Policy.create(LOG.observation_space, LOG.action_space, np.random.default_rng(0), [4])
    evidence = SimpleNamespace(demos=LOG, settings=SimpleNamespace(gamma=0.99))
    reward = with_network(found, weight, clone, evidence, trials, to_last=False).reward
    values = logged_values(reward, LANDINGS)
    stalling = np.median(values[~LANDINGS.terminated]) / (1 - 0.99)
    landed, crashed = np.split(values[LANDINGS.terminated], [90])
    assert crashed.mean() <= 0.99 * stalling < 0 < landed.min()


def test_a_hidden_goal_loses_its_value_once_an_agent_takes_a_short_cut():
    walks = flights(80, [None] * 60).followed_by(flights(40, [None] * 100, stage=1))
    trials, found = judged(walks, CRASHES, flights(5, [9.0] * 80))
    trials = replace(trials, settings=CheckSettings(min_progress=5))
    repair = Repair(SimpleNamespace(without_endings="stays up"), trials, None)
    repair._try("the best fit", found)
    assert next(repair._formulas()) == ("no value of the endings", "stays up")
