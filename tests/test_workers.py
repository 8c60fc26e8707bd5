"""Tasks and jobs in other processes give what they give in this one."""

import json
import logging
import os

import gymnasium as gym
import moody
import numpy as np
import pytest
from toys import SMALL_PPO, STAGE, TARGET

import onlooker
from onlooker.irl.envs import workers
from onlooker.irl.envs.actors import random_actor
from onlooker.irl.envs.workers import Probe, WorkerEnvs
from onlooker.irl.study import local
from onlooker.irl.study.commands import _copies


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(workers, "START_SECONDS", 0)
    monkeypatch.setattr(workers, "MESSAGE_SECONDS", 0)
    monkeypatch.setattr(local, "LEAST_SECONDS", 0)


def collected(task, threads):
    act = random_actor(task.action_space, 0)
    with onlooker.Runner(task, 5, 3, threads, steps=10**6) as runner:
        found = runner.collect(lambda obs, _: act(obs, None), 40)
        steps = found.transitions
        return runner._envs, [*steps[:4], steps.info["luck"], found.truncated, found.true_rewards]


def test_the_number_of_processes_changes_no_step():
    task = onlooker.Task("Moody-v0")
    (_, alone), (envs, shared) = collected(task, 1), collected(task, 3)
    assert [child.process.returncode for child in envs.children] == [0, 0]
    assert alone[3].any() and alone[5].any()
    np.testing.assert_equal(shared, alone)


@pytest.mark.parametrize("cause", ["moody.LEVEL has another", "other steps", "changes variables"])
def test_a_task_that_depends_on_this_process_stays_here(cause, monkeypatch, caplog):
    rewards, task = [], lambda: gym.wrappers.TransformReward(gym.make("Moody-v0"), change)
    if "LEVEL" in cause:
        monkeypatch.setattr(moody, "LEVEL", 5.0)
    change = {
        "other steps": lambda reward: np.random.random(),
        "changes variables": lambda reward: rewards.append(reward) or reward,
    }.get(cause, float)
    with caplog.at_level(logging.INFO):
        assert not isinstance(collected(onlooker.Task(task), 2)[0], WorkerEnvs)
    assert cause in caplog.text


def test_jobs_stay_here_if_their_reward_depends_on_this_process(monkeypatch):
    task = onlooker.Task("Pendulum-v1", {"true_reward": "moody:level"})
    assert _copies(task, ["__main__:make"]) is _copies(task, [{"policy_net": object}]) is None
    monkeypatch.setattr(moody, "LEVEL", 5.0)
    with local.side_by_side(2, None) as jobs, pytest.raises(workers.Unlike, match="LEVEL"):
        jobs._started(_copies(task, ["ppo", None]), 1)


def test_workers_are_started_only_where_they_gain(monkeypatch):
    monkeypatch.setattr(workers, "START_SECONDS", 1.0)
    monkeypatch.setattr(workers, "MESSAGE_SECONDS", 1e-4)
    slow, quick = Probe(1, 0, 1e-3), Probe(1, 0, 1e-6)
    assert (slow.processes(16, 4, 10**6), slow.processes(2, 4, 10**6)) == (4, 2)
    assert slow.processes(16, 4, 1000) == quick.processes(16, 4, 10**9) == 1


@pytest.mark.parametrize(
    ("fault", "cause"), [("dies", "died: it was killed by signal 9"), ("raises", "a loose wire")]
)
def test_a_failing_worker_is_an_error_that_keeps_finished_stages(fault, cause, tmp_path):
    settings = {**SMALL_PPO, "env_kwargs": {"fault": fault, "home": os.getpid()}}
    options = {"steps": 3 * STAGE, "settings": settings}
    with pytest.raises(onlooker.OnlookerError, match=cause):
        onlooker.record("Moody-v0", tmp_path, threads=2, **options)
    assert onlooker.load_demos(tmp_path).stages == 1
    assert onlooker.record("Moody-v0", tmp_path, threads=1, resume=True, **options)["stages"] == 3


@pytest.mark.usefixtures("blank_figures")
def test_a_run_gives_the_same_numbers_side_by_side(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "START_SECONDS", 1e9)
    done_here, perform = [], local.jobs.perform
    monkeypatch.setattr(local.jobs, "perform", lambda *x: done_here.append(1) or perform(*x))
    options = {"methods": "bc", "steps": 2 * STAGE, "episodes": 3, "settings": SMALL_PPO}
    shares = []
    for threads in (1, 2):
        done_here.clear()
        found = onlooker.run(TARGET, tmp_path / str(threads), threads=threads, **options)
        shares.append(len(done_here) / found["jobs"])
    assert shares[0] == 1 and shares[1] < 0.5
    alone, shared = (json.loads((tmp_path / x / "results.json").read_text()) for x in "12")
    assert shared["groups"] == alone["groups"] and not shared["failures"]
