"""Tasks and jobs in other processes give what they give in this one."""

import json
import logging
import os

import gymnasium as gym
import numpy as np
import pytest
from toys import SMALL_PPO, STAGE, TARGET

import onlooker
from onlooker.irl.envs import workers
from onlooker.irl.envs.actors import random_actor
from onlooker.irl.envs.workers import Probe, WorkerEnvs
from onlooker.irl.study import local

LEVEL = 0.0


class Moody(gym.Env):
    """Its episodes differ in length, and only some steps have a number in their info."""

    observation_space = gym.spaces.Box(-9, 9, (2,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, fault=None, home=None):
        self.fault, self.is_away, self.steps = fault, os.getpid() != home, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 2), {}

    def step(self, action):
        self.steps += 1
        if self.fault and self.is_away and self.steps == 100:
            if self.fault == "dies":
                os.kill(os.getpid(), 9)
            raise RuntimeError("a loose wire")
        luck = self.np_random.random()
        info = {"luck": luck} if luck < 0.3 else {}
        return np.array([luck, action[0]]), luck + LEVEL, luck < 0.1, False, info


gym.register("Moody-v0", Moody, max_episode_steps=7)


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


def test_a_task_that_depends_on_this_process_stays_here(monkeypatch, caplog):
    monkeypatch.setitem(globals(), "LEVEL", 5.0)
    with caplog.at_level(logging.INFO):
        envs, steps = collected(onlooker.Task("Moody-v0"), 2)
    assert not isinstance(envs, WorkerEnvs) and steps[-1].min() >= 5
    assert "the same seed gives other steps there" in caplog.text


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
