"""Inputs are known by their content, and results remember what they were made on."""

import importlib
import re
import shutil
import sys
from functools import partial

import numpy as np
import pytest
import released_unfinished
from gymnasium import spaces
from released_files import RELEASED
from toys import SLOPE, SMALL_PPO, STAGE, TARGET

import onlooker
from onlooker import OnlookerError
from onlooker.irl.fingerprints import code_of

SMALL = {"threads": 1, "settings": SMALL_PPO}
RUN = {"methods": "bc", "steps": STAGE, "episodes": 2, "threads": 1, "resume": True}
RUN |= {"settings": {**SMALL_PPO, "bc.n_epochs": 1}}
WAGE = "def wage(obs, *_):\n    from tariffs.rates import RATE\n    return 0 * obs[:, 0] + RATE\n"


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Write the user's files, as they are found by a new process."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in ("wages", "tariffs", "tariffs.rates"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    def write(rate, restart=True):
        (tmp_path / "tariffs").mkdir(exist_ok=True)
        (tmp_path / "tariffs" / "rates.py").write_text(f"RATE = {rate}")
        (tmp_path / "wages.py").write_text(WAGE)
        if restart:
            forget()

    yield write
    forget()


def test_moving_inputs_changes_nothing(target_reward, target_demos, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    shutil.copytree(target_reward, old / "reward")
    shutil.copytree(target_demos, old / "demos")

    def work(place, steps):
        options = {"reward": place / "reward", "init": place / "demos", "resume": True}
        onlooker.recover(place / "demos", place / "clone", method="bc", resume=True)
        onlooker.record(TARGET, place / "played", policy=place / "reward", episodes=1, resume=True)
        onlooker.import_demos(place / "demos", place / "copy", resume=True)
        return onlooker.train(TARGET, place / "agent", steps=steps, **options, **SMALL)

    work(old, STAGE)
    old.rename(new)
    assert work(new, 2 * STAGE)["stages"] == 2


@pytest.mark.parametrize("option", ["init", "policy", "expert"])
def test_another_policy_under_the_same_name_stops_a_resume(option, target_demos, tmp_path):
    agent, out = tmp_path / "agent", tmp_path / "out"
    dagger = {"method": "dagger", "task": TARGET, "steps": 20}
    work = {
        "init": lambda: onlooker.train(TARGET, out, init=agent, steps=STAGE, resume=True, **SMALL),
        "policy": lambda: onlooker.record(TARGET, out, policy=agent, episodes=1, resume=True),
        "expert": lambda: onlooker.recover(target_demos, out, expert=agent, resume=True, **dagger),
    }[option]
    onlooker.train(TARGET, agent, steps=STAGE, **SMALL)
    work()
    onlooker.train(TARGET, agent, steps=STAGE, seed=1, force=True, **SMALL)
    with pytest.raises(OnlookerError, match=r"content of the .*policy.* has changed"):
        work()


@pytest.mark.parametrize("role", ["true_reward", "reward"])
def test_an_edit_of_an_imported_file_stops_a_resume(role, edit, tmp_path):
    options = {"reward": "wages:wage", "settings": SMALL_PPO}
    if role == "true_reward":
        options = {"settings": {**SMALL_PPO, role: "wages:wage"}}
    edit(1)
    onlooker.train(TARGET, tmp_path / "out", steps=STAGE, **options)
    edit(1)
    onlooker.train(TARGET, tmp_path / "out", steps=2 * STAGE, resume=True, **options)
    edit(2)
    with pytest.raises(OnlookerError, match=r"(tariffs.rates.py|reward has) changed"):
        onlooker.train(TARGET, tmp_path / "out", steps=3 * STAGE, resume=True, **options)


def test_an_edit_that_this_process_has_not_loaded_is_pointed_out(edit, caplog):
    edit(1)
    importlib.import_module("wages"), importlib.import_module("tariffs.rates")
    before = code_of("wages:wage")
    assert set(before) == {"wages.py", "tariffs.rates.py"}
    edit(2, restart=False)
    assert code_of("wages:wage") == before != code_of("wages:wage", on_disk=True)
    assert "rates.py was edited after" in caplog.text


def test_a_function_is_known_by_its_code_and_what_it_holds():
    def scaled(factor):
        return lambda obs, *_: factor * obs[:, 0]

    assert code_of(scaled(np.ones(3))) == code_of(scaled(np.ones(3))) != code_of(scaled(np.ones(4)))
    script = "def reward(obs):\n    return RATE * obs\nRATE = {}\nSTEPS = {}"
    scopes = [{"__name__": "__main__"} for _ in range(3)]
    for scope, values in zip(scopes, [(1, 10), (1, 20), (2, 10)], strict=True):
        exec(script.format(*values), scope)
    first, longer, other = (code_of(scope["reward"]) for scope in scopes)
    assert first == longer != other


SCRIPT = """
import argparse, functools
options = argparse.Namespace(gain={gain}, steps={steps})
steps = {steps}
@functools.cache
def rate():
    return {rate}
class Inner:
    _bias = {bias}
    def value(self):
        return self._bias + options.gain * rate() + {constant}
class Outer:
    def step(self):
        self.steps += 1
        return Inner().value()
"""


def test_a_scripts_class_is_known_by_all_that_it_reads_and_no_more(monkeypatch):
    usual = {"gain": 1, "rate": 1, "bias": 1, "constant": 1, "steps": 1}

    def digests(**changes):
        exec(SCRIPT.format(**usual | changes), scope := {"__name__": "__main__"})
        monkeypatch.setattr(sys.modules["__main__"], "Outer", scope["Outer"], raising=False)
        return code_of("__main__:Outer")

    assert [name for name in usual if digests(**{name: 2}) == digests()] == ["steps"]


def test_what_a_function_counts_up_while_it_is_called_is_no_edit(tmp_path):
    calls, gain = [], [1.0]

    def reward(obs, *_):
        calls.append(len(obs))
        return gain[0] * obs[:, 0]

    work = partial(onlooker.train, TARGET, tmp_path, reward=reward, resume=True, **SMALL)
    assert [work(steps=stages * STAGE)["stages"] for stages in (1, 2, 3)] == [1, 2, 3]
    gain[0] = 2.0
    with pytest.raises(OnlookerError, match="reward has changed"):
        work(steps=4 * STAGE)


def test_env_kwargs_may_hold_objects_long_text_and_files(tmp_path):
    def task(**_):
        return onlooker.Task(TARGET).make()

    def work():
        given = {"thing": object(), "map": "F" * 300, "layout": str(tmp_path / "maze")}
        settings = SMALL_PPO | {"env_kwargs": given}
        return onlooker.train(task, tmp_path / "out", steps=STAGE, resume=True, settings=settings)

    (tmp_path / "maze").write_text("open")
    assert work() == work()
    (tmp_path / "maze").write_text("walled")
    with pytest.raises(OnlookerError, match="the file of layout changed"):
        work()


def test_the_code_of_a_stored_network_counts(target_demos, tmp_path):
    from torch import nn

    def network(gain):
        class Net(nn.Module):
            def __init__(self, *_):
                super().__init__()
                self.weight = nn.Parameter(nn.init.ones_(nn.Linear(1, 1).bias))

            def forward(self, obs, *_):
                return gain * self.weight * obs[:, 0]

        return onlooker.TorchReward(Net(), onlooker.load_demos(target_demos))

    work = partial(onlooker.train, TARGET, tmp_path, steps=STAGE, resume=True, **SMALL)
    assert work(reward=network(1)) == work(reward=network(1))
    with pytest.raises(OnlookerError, match="reward has changed"):
        work(reward=network(2))


def test_a_run_notices_other_settings_within_its_task(tmp_path):
    onlooker.run(onlooker.Task(TARGET, {"env_kwargs": {"pay": 2}}), tmp_path, **RUN)
    with pytest.raises(OnlookerError, match="env_kwargs"):
        onlooker.run(onlooker.Task(TARGET, {"env_kwargs": {"pay": 3}}), tmp_path, **RUN)


@pytest.mark.parametrize("part", ["demos", "recovered/bc"])
def test_a_run_of_the_first_release_notices_other_work_within_it(part, tmp_path):
    run = shutil.copytree(RELEASED / "1/unfinished/run", tmp_path / "run")
    shutil.rmtree(run / part)
    shutil.copytree(RELEASED / "1" / ("record" if part == "demos" else "recover-trex"), run / part)
    with pytest.raises(OnlookerError, match=f"{part} was changed"):
        released_unfinished.run(run, resume=True)


def test_a_run_notices_a_new_recording_within_it_and_redoes_a_missing_one(tmp_path):
    first = onlooker.run(TARGET, tmp_path, **RUN)
    onlooker.record(TARGET, tmp_path / "demos", steps=STAGE, seed=9, force=True, **SMALL)
    with pytest.raises(OnlookerError, match="demos was changed"):
        onlooker.run(TARGET, tmp_path, **RUN)
    shutil.rmtree(tmp_path / "demos")
    again = onlooker.run(TARGET, tmp_path, **RUN)
    assert (again["jobs_run"], again["groups"]) == (1, first["groups"])


def test_a_setting_that_an_old_folder_lacks_may_only_hold_its_default(tmp_path):
    shutil.copytree(RELEASED / "1", tmp_path, dirs_exist_ok=True)
    options = {"method": "trex", "resume": True}
    settings = onlooker.inspect(out := tmp_path / "recover-trex")["settings"]["method_settings"]
    assert onlooker.recover(tmp_path / "record", out, settings=settings, **options)["has_reward"]
    with pytest.raises(OnlookerError, match="started without max_inputs"):
        onlooker.recover(tmp_path / "record", out, settings=settings | {"max_inputs": 2}, **options)


@pytest.mark.parametrize(
    ("task", "settings", "expected"),
    [
        (TARGET, {}, None),
        (TARGET, {"env_kwargs": {"pay": 2}}, '"pay": 2'),
        (TARGET, {"max_episode_steps": 5}, "time limit of 10"),
        ("toys:Unbounded-v0", {}, "Target-v0"),
    ],
)
def test_use_on_something_else_is_announced(
    task, settings, expected, target_reward, target_demos, tmp_path
):
    demos = onlooker.load_demos(target_demos)
    options = {"steps": STAGE, "settings": SMALL_PPO | settings}
    for result in (
        onlooker.evaluate(task, onlooker.load_policy(target_demos), episodes=1, settings=settings),
        onlooker.evaluate(task, lambda _: [0], expert=demos, episodes=1, settings=settings),
        onlooker.train(task, tmp_path / "agent", reward=target_reward, **options),
    ):
        said = [x for x in result.get("warnings", []) if not re.search("random policy|6 stages", x)]
        assert expected in " ".join(said) if expected else not said


def test_a_policy_of_the_first_release_knows_its_task_from_its_manifest():
    options = {"episodes": 1, "settings": {"max_episode_steps": 8, "env_kwargs": {"g": 13}}}
    (warning,) = onlooker.evaluate("Pendulum-v1", RELEASED / "1/train-ppo", **options)["warnings"]
    assert '"g": 13' in warning


def test_other_action_bounds_are_announced():
    wide = spaces.Box(-2, 2, (1,))
    policy = onlooker.Policy.create(spaces.Box(-1, 1, (1,)), wide, np.random.default_rng(0))
    (warning,) = onlooker.evaluate(SLOPE, policy, episodes=1)["warnings"]
    assert "action bounds -2 to 2" in warning


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"settings": {"env_kwargs": {"pay": 2}}}, "env_kwargs"),
        ({"settings": {"eval_freq": 5}}, "eval_freq"),
        ({"features": "toys:push_features"}, "--features"),
    ],
)
def test_an_option_that_changes_nothing_is_pointed_out(options, named, target_demos, tmp_path):
    settings = options.get("settings", {}) | {"n_epochs": 1}
    result = onlooker.recover(
        target_demos, tmp_path, method="bc", **options | {"settings": settings}
    )
    (warning,) = result["warnings"]
    assert named in warning and "no effect" in warning


def test_an_evaluation_that_is_never_due_is_pointed_out(tmp_path):
    settings = SMALL_PPO | {"eval_freq": STAGE + 1}
    (warning,) = onlooker.train(TARGET, tmp_path, steps=STAGE, settings=settings)["warnings"]
    assert "eval_freq has no effect" in warning
