"""`offline`, as users call it. test_conformance.py shows that each method learns."""

import csv
import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from builders import walks
from toys import SLOPE, SMALL_CRITICS, TARGET

import onlooker
from onlooker.irl.envs.grid import GRID
from onlooker.irl.models.policy import Policy
from onlooker.irl.offline.actor_critic import ActorCritic
from onlooker.irl.offline.bopah import BOPAH
from onlooker.irl.offline.drift import DriftObjective
from onlooker.irl.offline.klac import KLACImprover

pytestmark = pytest.mark.usefixtures("blank_figures")


def offline(demos, out, method="klac", steps=300, settings=SMALL_CRITICS, **options):
    settings = ({} if method == "bc" else settings) | {"estimate_steps": 5}
    return onlooker.offline(demos, out, method=method, steps=steps, settings=settings, **options)


def score(policy, task=TARGET, **options):
    return onlooker.evaluate(task, policy, threads=1, **options)["mean_return"]


def weights(folder):
    return onlooker.load_policy(folder).network.parameters


def logged(folder, column):
    rows = csv.DictReader((folder / "log.csv").read_text().splitlines())
    return [float(row[column]) for row in rows if row[column]]


def test_a_log_without_rewards_is_improved_by_a_recovered_one(climbing_demos, tmp_path):
    bare = replace(onlooker.load_demos(climbing_demos[SLOPE]), rewards=None)
    with pytest.raises(onlooker.OnlookerError, match=r"needs rewards.*--reward"):
        offline(bare, tmp_path / "better")
    onlooker.recover(
        bare, tmp_path / "reward", settings={"gamma": 0.5, "fit_rounds": 3, "folds": 2}
    )
    result = offline(bare, tmp_path / "better", steps=600, reward=tmp_path / "reward")
    offline(bare, tmp_path / "clone", "bc")
    assert score(tmp_path / "better", SLOPE) > score(tmp_path / "clone", SLOPE) + 1
    assert "rest on the recovered reward" in result["notes"][-1]


def test_a_task_is_logged_and_selects_nothing(command, target_demos, tmp_path):
    words = "offline", target_demos, "--method=bopah", "--steps=400", "--json"
    words += ("--set=model_steps=0",)
    blind, seen = (
        json.loads(command(*words, "--out", tmp_path / name, *extra, **SMALL_CRITICS).stdout)
        for name, extra in (("blind", ()), ("seen", ("--task", TARGET)))
    )
    np.testing.assert_array_equal(weights(tmp_path / "blind"), weights(tmp_path / "seen"))
    assert blind["mean_return"] is None
    assert blind["estimated_interval"] == seen["estimated_interval"]
    assert logged(tmp_path / "seen", "eval_return")[-1] == seen["mean_return"]
    gain = seen["mean_return"] - blind["data_return"]
    assert blind["estimated_return"] == pytest.approx(seen["mean_return"], abs=gain / 2)
    low, high = blind["estimated_interval"]
    assert blind["data_return"] < low < seen["mean_return"] < high
    assert "its return is estimated at" in (tmp_path / "blind" / "report.html").read_text()
    # Here the held-out episodes agree with the others, so even a short run lowers the weight.
    assert (
        logged(tmp_path / "seen", "kl_weight")[-1] < logged(tmp_path / "seen", "kl_weight")[0] / 2
    )
    page = (tmp_path / "seen" / "report.html").read_text()
    assert all(f"<h3>{title}</h3>" in page for title in ("Return", "KL weight", "KL"))
    assert "The KL weight over obs[0] and obs[1]" in page
    assert onlooker.report(tmp_path / "seen")["report"] == seen["report"]


@pytest.mark.parametrize("method", ["klac", "bopah"])
def test_divergence_keeps_a_checkpoint_that_resumes_exactly(
    method, target_demos, tmp_path, monkeypatch
):
    settings = SMALL_CRITICS | ({"model_steps": 20, "hyper_steps": 10} if method == "bopah" else {})
    train = partial(offline, target_demos, method=method, task=TARGET, settings=settings)
    train(tmp_path / "whole")
    step = KLACImprover.step

    def spoiled(self, number):
        step(self, number)
        if number == 200:
            self.reward_block.v.flat.detach().mul_(1e4)

    with monkeypatch.context() as patch:
        patch.setattr(KLACImprover, "step", spoiled)
        with pytest.raises(onlooker.OnlookerError, match=r"diverged.*checkpoint of step 180"):
            train(tmp_path / "cut")
    assert np.isfinite(score(tmp_path / "cut"))
    train(tmp_path / "cut", resume=True)
    np.testing.assert_array_equal(weights(tmp_path / "cut"), weights(tmp_path / "whole"))


def test_resume_notices_other_data(target_demos, tmp_path):
    demos = onlooker.load_demos(target_demos)
    offline(demos, tmp_path, steps=10)
    with pytest.raises(onlooker.OnlookerError, match="demos_checksum"):
        offline(replace(demos, rewards=-demos.rewards), tmp_path, steps=20, resume=True)


def test_bad_data_is_refused_before_training(target_demos, tmp_path):
    demos, out = onlooker.load_demos(target_demos), tmp_path / "out"
    with pytest.raises(onlooker.OnlookerError, match=r"at least 5.*have 3"):
        offline(demos.select(demos.episode < 3), out)
    foreign = replace(demos, learner=None)
    for actions in (demos.actions * 50, demos.actions.clip(-1, 1) * 0.4):
        with pytest.raises(onlooker.OnlookerError, match="Rescale the actions"):
            offline(replace(foreign, actions=actions), out, task=TARGET)
    assert not out.exists()
    assert np.abs(demos.actions).max() > 1
    assert offline(foreign, out, steps=10, task=TARGET)["steps"] == 10


@pytest.mark.parametrize("method", ["klac", "bopah-single", "bopah"])
def test_finite_tasks_are_solved_from_counts(method, tmp_path):
    limit = {"max_episode_steps": 50}
    onlooker.record(GRID, tmp_path / "log", learner="spi", steps=3000, settings=limit)
    settings = limit | ({"kl_weight": 0.08} if method == "klac" else {})
    result = offline(tmp_path / "log", tmp_path / "out", method, 30, settings, task=GRID)
    assert result["mean_return"] > 0 > result["data_return"]


def test_cloning_keeps_to_its_steps_and_logs_a_curve(target_demos, tmp_path):
    result = offline(target_demos, tmp_path, "bc", steps=130, task=TARGET)
    assert logged(tmp_path, "steps") == [40, 80, 120, 130]
    assert len(curve := logged(tmp_path, "eval_return")) == 4
    assert (result["steps"], result["mean_return"]) == (130, curve[-1])
    assert "<h3>Held-out loss</h3>" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("method", ["iql", "td3-bc"])
def test_a_baseline_resumes_exactly(method, target_demos, tmp_path, monkeypatch):
    offline(target_demos, tmp_path / "whole", method, 50)
    advance = ActorCritic.advance

    def interrupted(self, first, last):
        if first == 25:
            raise KeyboardInterrupt
        return advance(self, first, last)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ActorCritic, "advance", interrupted)
        offline(target_demos, tmp_path / "cut", method, 50)
    offline(target_demos, tmp_path / "cut", method, 50, resume=True)
    np.testing.assert_array_equal(weights(tmp_path / "cut"), weights(tmp_path / "whole"))


@pytest.mark.parametrize(("mean", "sign"), [(0.1, -1), (0.4, 1)])
def test_rollouts_say_which_way_the_kl_weight_should_go(mean, sign):
    """A step costs its squared distance from 2. A stride of 0.4 overshoots, and 0.1 is slow."""
    demos = walks(100)
    demos = replace(demos, rewards=-((demos.next_observations[:, 0] - 2) ** 2))
    problem = BOPAH(held_out=0.9).problem(demos, 0)
    policy = Policy.create(demos.observation_space, demos.action_space, np.random.default_rng(0))
    drift = DriftObjective(BOPAH(halt_quantile=1), problem, policy.copy(), 200, 0)
    policy.network.layers[-1][1][:] = mean
    assert np.sign(drift.gradient(policy, 0)) == sign
