"""`estimate`: its arithmetic by hand, and its results on toys whose returns are known."""

import json
from dataclasses import replace

import numpy as np
import pytest
from builders import walks
from toys import TARGET

import onlooker
from onlooker.irl.offline.base import CriticSettings
from onlooker.irl.offline.estimate import (
    EstimateSettings,
    LoggedReturns,
    Readings,
    ReturnEstimator,
    conclude,
)
from onlooker.irl.offline.fqe import actions_along

LOG = LoggedReturns(mean=10.0, error=0.0, scale=20.0, bounds=(-100.0, 100.0))


def concluded(policy, sampled=(11, 9), estimator="model", disagreement=1.0):
    readings = Readings(estimator, *map(np.array, (policy, (13, 11), sampled)), disagreement)
    return conclude(readings, LOG, EstimateSettings())


def test_each_reading_loses_its_own_error_on_the_clone():
    found = concluded((31, 29))
    assert (found["estimated_return"], found["estimated_clone_return"]) == (30, 12)
    assert found["estimated_interval"] == pytest.approx([27, 33])  # 0.15 of the gain of 20
    assert found["verdict"] == "better"
    # An error of 3 on the clone, and a gain of 4 without it: three fifths of it are taken off.
    assert concluded((18, 16), sampled=(14, 12))["estimated_return"] == pytest.approx(17 - 1.8)
    clones = [concluded(each, (14, 12))["estimated_clone_return"] for each in ((18, 16), (61, 59))]
    assert clones[0] == clones[1]
    assert concluded((1, -1))["verdict"] == "worse"
    assert concluded((41, 9))["verdict"] == "unknown"
    assert concluded((31, 29), estimator="fqe")["estimated_interval"] == pytest.approx([27, 93])


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"sampled": (18, 16)}, "fails its calibration"), ({"disagreement": 6}, "leaves the states")],
)
def test_a_failed_check_gives_no_verdict(fault, words):
    found = concluded((31, 29), **fault)
    assert (found["verdict"], found["reliable"]) == ("unknown", False)
    assert words in found["reasons"][0]
    assert np.ptp(found["estimated_interval"]) > 2 * LOG.scale


@pytest.mark.parametrize(("estimator", "steps"), [("model", 200), ("fqe", 400)])
def test_a_delayed_effect_is_found(estimator, steps):
    settings = {"estimator": estimator, "estimate_steps": steps}
    found = onlooker.estimate(lambda obs: [0.25], walks(), settings=settings)
    low, high = found["estimated_interval"]
    assert 1 < low < 0.25 * 55 < high
    assert (found["verdict"], found["estimator"]) == ("better", estimator)


def test_a_policy_with_a_memory_sees_each_episode_in_order():
    lengths = np.random.default_rng(1).integers(1, 6, 40)
    problem, count = CriticSettings().problem(walks(40, lengths), 0), 0

    def counting(obs, starts):
        nonlocal count
        count = np.where(starts, 0, count + 1)
        return count[:, None]

    rows = problem.held_out
    np.testing.assert_array_equal(actions_along(counting, problem)[rows, 0], problem.age[rows])


def test_a_report_does_not_show_a_number_that_failed(target_demos, tmp_path, monkeypatch):
    def misjudged(self, readings, unseen):
        return conclude(readings, self._log._replace(mean=-25.0), self.settings)

    monkeypatch.setattr(ReturnEstimator, "_conclude", misjudged)
    found = onlooker.offline(target_demos, tmp_path, method="bc", steps=30)
    assert "Do not rely on estimated_return" in found["warnings"][0]
    page = (tmp_path / "report.html").read_text()
    assert "return is unknown" in page
    assert "is estimated at" not in page


def test_the_command_and_its_refusals(command, target_demos):
    words = "estimate", target_demos, "--demos", target_demos, "--task", TARGET, "--json"
    assert len(json.loads(command(*words, estimate_steps=5).stdout)["estimated_interval"]) == 2
    demos = onlooker.load_demos(target_demos)
    for given, cause in (
        (replace(demos, rewards=None), "no rewards"),
        (demos.select(demos.episode < 3), "5 finished episodes"),
    ):
        with pytest.raises(onlooker.OnlookerError, match=cause):
            onlooker.estimate(target_demos, given)
    with pytest.raises(onlooker.OnlookerError, match="The policy"):
        onlooker.estimate(target_demos, walks())


def estimated(policy, demos, **settings):
    return onlooker.estimate(policy, demos, settings={"estimate_steps": 150, **settings})


def test_what_the_log_never_tried_is_not_reliable():
    demos = walks()
    timid = replace(demos, actions=demos.actions / 100)
    found = estimated(lambda obs: [0.25], timid, estimator="fqe", calibration_tolerance=100)
    assert not found["reliable"]
    assert "hardly tried" in found["reasons"][0]


def test_the_horizon_is_the_logs_own():
    demos = replace(walks(), time_limit=50)
    assert estimated(lambda obs: [0], demos, estimate_steps=1)["horizon"] == 10
    falls = walks(40, [400] * 40)
    falls = falls.select(np.isin(falls.episode, falls.episode[falls.terminated]))
    found = estimated(lambda obs: [-obs[0] / 4], falls, estimator="model", calibration_tolerance=9)
    assert "--set horizon" in found["reasons"][0]


def test_a_training_is_kept_where_no_estimate_can_be_made(tmp_path):
    demos = walks()
    bandit = replace(demos, has_next=demos.terminated)
    assert onlooker.offline(bandit, tmp_path, method="bc", steps=5)["estimated_return"] is None


def test_critics_do_not_vouch_for_a_termination_that_they_cannot_foresee():
    rng = np.random.default_rng(0)
    lengths = [300, 400, 500] * 2 + [1000]
    episode = np.repeat(range(7), lengths)
    last = np.diff(episode, append=7) > 0
    demos = onlooker.Demos.from_arrays(
        rng.normal(size=(len(episode), 1)),
        rng.normal(size=(len(episode), 1)),
        rewards=np.ones(len(episode)),
        terminated=last & (episode < 6),
        truncated=last & (episode == 6),
    )
    found = estimated(lambda obs: [0.0], demos, estimator="fqe", calibration_tolerance=100)
    assert not found["reliable"] and "looks ahead" in found["reasons"][0]
    assert found["estimated_interval"][1] == pytest.approx(1000)
