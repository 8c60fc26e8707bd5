"""`recover --resume` goes on with a method's own training."""

import csv

import numpy as np
import pytest
from quick import quick_method, score
from toys import CLIFF, SLOPE

import onlooker
from onlooker.irl.checks.verdict import Check
from onlooker.irl.methods import find_method
from onlooker.irl.methods.simulator import SimulationLog


def recover(method, demos, task, out, resume=False, **changes):
    settings = quick_method(method) | {"steps": 2560} | changes
    if "n_steps" in settings:
        settings["stage_steps"] = 512
    return onlooker.recover(
        demos, out, method=method, task=task, threads=1, settings=settings, resume=resume
    )


@pytest.mark.parametrize("method", ["gail", "airl", "maxent", "sqil", "density"])
def test_an_interrupted_training_goes_on(method, climbing_demos, tmp_path, monkeypatch):
    unchecked = {"check": False} if find_method(method)[1].makes_reward else {}
    logged, write = [], SimulationLog.__call__

    def interrupting(log, row, policy):
        write(log, row, policy)
        logged.append(row["steps"])
        if len(logged) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(SimulationLog, "__call__", interrupting)
    with pytest.raises(KeyboardInterrupt):
        recover(method, climbing_demos[SLOPE], SLOPE, tmp_path, **unchecked)
    found = recover(method, climbing_demos[SLOPE], SLOPE, tmp_path, resume=True, **unchecked)
    assert logged == [512, 1024, 1536, 2048, 2048, 2560]
    rows = csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    assert [int(row["steps"]) for row in rows] == sorted(set(logged))
    first, *_, last = onlooker.load_demos(climbing_demos[SLOPE]).by_stage()
    assert score(SLOPE, tmp_path) > (first.mean_return + last.mean_return) / 2
    assert found["policy_episodes"]["mean_length"] == found["demos_episodes"]["mean_length"]
    assert not (tmp_path / "checkpoint.safetensors").exists()


@pytest.mark.parametrize("method", ["airl", "maxent"])
def test_the_checkpoint_holds_all_that_the_reward_rests_on(method, tmp_path, monkeypatch):
    onlooker.record(CLIFF, demos := tmp_path / "demos", steps=256, settings={"n_steps": 16})
    steps, rewards = onlooker.load_demos(demos).transitions()[:4], []

    def interrupting(check, found, evidence):
        rewards.append(found.reward(*steps))
        raise KeyboardInterrupt

    monkeypatch.setattr(Check, "of_recovery", interrupting)
    for resume in (False, True):
        with pytest.raises(KeyboardInterrupt):
            recover(method, demos, CLIFF, tmp_path / "out", resume=resume)
    assert np.ptp(rewards[0]) > 0
    np.testing.assert_array_equal(*rewards)
