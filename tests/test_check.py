"""The verdict on a reward, and the repair that fresh agents guide."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from learner_logs import climbing, corridor
from toys import SLOPE

import onlooker
from onlooker import Demos, OnlookerError
from onlooker.features.generic import Term
from onlooker.irl.checks import fresh_agents
from onlooker.irl.checks.additions import with_failures_as_pits
from onlooker.irl.checks.fresh_agents import AGENTS_FILE, FreshAgents
from onlooker.irl.checks.settings import CheckSettings
from onlooker.irl.checks.trials import Trials
from onlooker.irl.models.linear_reward import LinearReward
from onlooker.irl.models.reward import RewardInputs
from onlooker.irl.scoring.behaviour import Scale, seeks_endings, worth

PARKING = "onlooker/Parking-v0"
AGENT = {"n_envs": 4, "n_steps": 128, "learning_rate": 0.01, "n_epochs": 4, "gamma": 0.5}
QUICK = {"check_steps": 4096, "check_agent": {**AGENT, "net_arch": "16"}}
FIT = {"clone_min_updates": 20, "value_units": 8, "fit_rounds": 2, "folds": 2, "wide_terms": 24}


def formula(demos, **weights):
    terms = [
        Term(name.rstrip("0123456789"), int(name[-1]) if name[-1].isdigit() else 0)
        for name in weights
    ]
    return LinearReward(RewardInputs.of(demos), terms, np.array([*weights.values()]))


def episodes(lengths, terminated, place=0.0, stage=None):
    rng = np.random.default_rng(len(lengths))
    ends = np.broadcast_to(terminated, len(lengths))
    return Demos.from_arrays(
        [rng.normal(place, 1, (length + 1, 2)) for length in lengths],
        [rng.normal(size=(length, 1)) for length in lengths],
        terminated=ends.tolist(),
        truncated=(~ends).tolist(),
        stage=stage,
    )


def test_worth_is_the_mean_reward_over_the_rate_of_stopping():
    steps = episodes([10] * 8, True)
    # 0.9 of the steps earn 2, a tenth terminate, and the limit stops another 1 in 40.
    assert worth(formula(steps, alive=2), steps, 40).value == pytest.approx(1.8 / 0.125)


def test_a_learner_seeks_endings_only_if_they_come_sooner():
    counts = [10, 14, 27, 80]
    lengths, stage = np.repeat([80, 60, 30, 10], counts), np.repeat(range(4), counts).tolist()
    assert seeks_endings(episodes(lengths, True, stage=stage))
    assert not seeks_endings(episodes(lengths[::-1], True, stage=[3 - k for k in stage[::-1]]))


def test_the_scale_runs_from_random_actions_to_the_learner():
    random, last = episodes([50] * 40, False), episodes([50] * 41, False, place=2)
    scale, reward = Scale.of(last, random, [], 50), formula(last, linear0=1)
    found = [scale.compare(episodes([50] * 42, False, place), reward) for place in (0, 1, 2, 4)]
    np.testing.assert_allclose([each.progress for each in found], [0, 0.5, 1, 2], atol=0.1)
    assert found[0].likeness < 0.1 < found[1].likeness < 0.7 < 0.85 < found[2].likeness
    # A learner that had stopped gives no leave to go on, though the agent came the whole way.
    assert found[3].likeness < 0.55 < 0.95 < found[3].reach


def test_an_agent_that_never_finishes_is_named_as_such():
    lengths = np.repeat([100, 40, 10], [10, 25, 100])
    log = episodes(lengths, lengths < 100, stage=np.repeat([0, 1, 2], [10, 25, 100]).tolist())
    stalling = episodes([100] * 10, False)

    class Agents:
        steps, task, deterministic = 1000, replace(log, time_limit=100), False
        random = train = staticmethod(lambda *_: stalling)

    reward = formula(log, alive=-1)
    faults = Trials.of(log, Agents(), reward, [], CheckSettings()).run(reward, "").faults
    assert "hits the time limit in 100% of its episodes; the learner ended 100%" in faults[0]


def restaged(demos, order):
    stage = np.argsort(order)[demos.stage]
    return replace(demos, stage=stage).select(np.argsort(stage, kind="stable"))


def test_the_log_alone_can_doubt_a_reward_but_never_support_it():
    demos = climbing()
    right, wrong = formula(demos, linear0=1), formula(demos, linear0=-1)
    found = onlooker.check(right, demos)
    assert (found["verdict"], found["warnings"]) == ("unchecked", [])
    assert "--task" in found["reasons"][0]
    frozen = corridor([0.6] * 5, episodes=200)
    for reward, log, words in [
        (wrong, demos, "no progress"),
        (right, restaged(demos, range(7, -1, -1)), "order of the stages"),
        (right, restaged(demos, [0, 5, 2, 6, 1, 4, 3, 7]), "shuffled"),
        (formula(frozen, alive=-1), frozen, "no learning"),
    ]:
        found = onlooker.check(reward, log)
        assert found["verdict"] == "doubtful"
        assert words in " ".join(found["reasons"]) and found["warnings"] == found["reasons"]


@pytest.mark.parametrize("steps", [20_000, 65_536, 327_680, 3_000_000])
@pytest.mark.parametrize("off_policy", [False, True])
def test_the_agents_fit_in_eight_times_the_log(steps, off_policy):
    class Log:
        stages = 8

    Log.steps, task = steps, onlooker.Task.of(PARKING)
    parts = task, None, Log, CheckSettings(), onlooker.Runtime(), None
    agents = FreshAgents.within_budget(*parts, off_policy, 4)
    agents.trained = agents.count
    assert agents.count >= 4 and agents.steps >= 0.98 * steps and agents.steps_used <= 8 * steps


@pytest.fixture(scope="module")
def log(climbing_demos):
    return onlooker.load_demos(climbing_demos[SLOPE])


def recover(log, out, **options):
    options["settings"] = {**QUICK, **FIT, **options.get("settings", {})}
    return onlooker.recover(log, out, task=SLOPE, threads=1, **options)


@pytest.fixture(scope="module")
def recovered(log, tmp_path_factory):
    return recover(log, tmp_path_factory.mktemp("checked"))


def test_recover_gives_the_verdict_first_from_an_agent_that_did_not_choose(recovered):
    assert list(recovered)[:2] == ["verdict", "reasons"] and recovered["verdict"] == "supported"
    measured = recovered["check"]
    assert measured["simulator_steps"] // 4096 == len(measured["tried"]) + 1


def test_the_true_reward_changes_no_verdict(log, recovered, tmp_path):
    changed = {"true_reward": "toys:first_action"}
    again = recover(replace(log, rewards=-log.rewards), tmp_path, settings=changed)
    assert again["check"] == recovered["check"]


def test_an_interrupted_check_keeps_its_finished_agents(log, recovered, tmp_path, monkeypatch):
    started, original = [], fresh_agents.Training

    def training(*arguments):
        started.append(arguments)
        if len(started) == 2:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(fresh_agents, "Training", training)
    with pytest.raises(KeyboardInterrupt):
        recover(log, tmp_path)
    assert recover(log, tmp_path, resume=True)["check"] == recovered["check"]
    assert len(started) == len(recovered["check"]["tried"]) + 2
    assert not (tmp_path / AGENTS_FILE).exists()


def test_a_reward_that_fails_its_second_agent_is_repaired_and_tried_again(
    log, tmp_path, monkeypatch
):
    run = Trials.run

    def second_fails(trials, reward, label):
        trial = run(trials, reward, label)
        return trial._replace(faults=["It fell."]) if trials.agents.trained == 2 else trial

    monkeypatch.setattr(Trials, "run", second_fails)
    found = recover(log, tmp_path)
    tried = found["check"]["tried"]
    assert found["verdict"] == "supported" and not tried[0]["chosen"]
    assert found["check"]["simulator_steps"] // 4096 == len(tried) + 2


def test_an_ending_that_only_fresh_agents_reach_becomes_a_failure():
    lengths = np.repeat([100, 40, 10], [10, 25, 100])
    log = episodes(lengths, lengths < 100, stage=np.repeat([0, 1, 2], [10, 25, 100]).tolist())
    astray = episodes([5] * 30, True, place=12)
    hurry = onlooker.Recovery(reward=formula(log, alive=-1), summary={"notes": []})
    evidence = SimpleNamespace(demos=log, fits=[0], recovery=lambda *_, **__: hurry)
    evidence.settings = SimpleNamespace(gamma=0.99)
    trials = SimpleNamespace(seeks_endings=True, scale=SimpleNamespace(last=log.by_stage()[-1]))
    assert with_failures_as_pits(evidence, trials, [trials.scale.last]) is None
    endings = with_failures_as_pits(evidence, trials, [astray]).reward.endings
    assert endings.at(np.array([[0, 0], [12, 12], [-12, 0]])).round(-1).tolist() == [
        100,
        -100,
        -100,
    ]


def test_the_check_can_be_turned_off(log, tmp_path, monkeypatch):
    monkeypatch.delattr(fresh_agents, "Training")
    found = recover(log, tmp_path, settings={"check": False})
    assert found["verdict"] == "unchecked" and "check is false" in found["reasons"][0]


def test_a_task_that_fails_loses_no_reward(log, tmp_path, monkeypatch):
    def fail(*_):
        raise OnlookerError("The task raised.")

    monkeypatch.setattr(fresh_agents, "Training", fail)
    found = recover(log, tmp_path)
    assert found["verdict"] == "unchecked" and "The task raised." in found["warnings"][0]
    assert onlooker.load_reward(tmp_path).terms


def test_a_network_is_added_where_no_formula_passes(log, tmp_path):
    def uphill(observations, actions, next_observations, terminated, info):
        return {"force": np.square(actions).sum(axis=1)}

    found = recover(log, tmp_path / "reward", features=uphill, settings={"max_formulas": 1})
    formula_alone, *others = found["check"]["tried"]
    assert not formula_alone["chosen"] and "network" in others[0]["reward"]
    assert "a network was added" in found["notes"][0]
    options = {"features": uphill, "steps": 4096, "settings": QUICK["check_agent"], "threads": 1}
    agent = onlooker.train(SLOPE, tmp_path / "agent", reward=tmp_path / "reward", **options)
    first, *_, last = (stage.mean_return for stage in log.by_stage())
    assert agent["final_true_return"] > first + 0.7 * (last - first)


def test_the_command_stores_and_shows_a_verdict(command, climbing_demos, recovered, tmp_path):
    arguments = recovered["out"], "--demos", climbing_demos[SLOPE], "--task", SLOPE
    settings = {"check_steps": 4096, "check_agent": json.dumps(QUICK["check_agent"])}
    shown = command("check", *arguments, "--out", tmp_path, "--threads", 1, **settings)
    assert shown.stdout.split()[:3] == ["verdict", "supported", "reason"]
    assert onlooker.inspect(tmp_path)["verdict"] == "supported"
    assert "already holds work" in command("check", *arguments, "--out", tmp_path).stderr
    assert "not the true one" in command("check", "true", *arguments[1:]).stderr
