"""Small recordings that many tests read. A test that changes one works on a copy."""

import gc
import os
import sys

import pytest
from click.testing import CliRunner
from toys import CHOICE, SLOPE, SMALL_PPO, STAGE, STAIRS, TARGET

import onlooker
from onlooker.cli import main


def pytest_collection_finish():
    gc.freeze()  # or each collection would walk through all that torch and the others import


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """No test cuts the power."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(scope="module")
def blank_figures():
    """For tests that look at no figure. Each is still drawn, but not laid out or saved."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.savefig", lambda _, to, **__: to.write(b"<svg/>"))
        yield


def _recording(factory, task):
    out = factory.mktemp("demos")
    onlooker.record(task, out, steps=6 * STAGE, seed=1, threads=1, settings=SMALL_PPO)
    return out


@pytest.fixture(scope="session")
def target_demos(tmp_path_factory):
    """Six stages of PPO with continuous actions."""
    return _recording(tmp_path_factory, TARGET)


@pytest.fixture(scope="session")
def choice_demos(tmp_path_factory):
    """Six stages of PPO with discrete actions."""
    return _recording(tmp_path_factory, CHOICE)


@pytest.fixture(scope="session")
def climbing_demos(tmp_path_factory):
    """By task, twelve stages of PPO that are slow enough for each to show learning."""
    folders = {task: tmp_path_factory.mktemp("demos") for task in (SLOPE, STAIRS)}
    settings = {**SMALL_PPO, "n_steps": 512, "batch_size": 256, "learning_rate": 1e-3}
    for task, out in folders.items():
        onlooker.record(task, out, steps=96 * STAGE, seed=1, threads=1, settings=settings)
    return folders


@pytest.fixture(scope="session")
def target_reward(tmp_path_factory, target_demos):
    """What `lfl` recovers from `target_demos`."""
    out = tmp_path_factory.mktemp("reward")
    onlooker.recover(target_demos, out, method="lfl", threads=1, settings={"gradient_steps": 60})
    return out


@pytest.fixture
def command(monkeypatch):
    """Run `onlooker ARGUMENTS --set ...` in this process. A traceback fails the test."""
    # The command changes both, as a process of its own may.
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*arguments, **settings):
        words = [*map(str, arguments), *(f"--set={k}={v}" for k, v in settings.items())]
        return CliRunner().invoke(main, words, catch_exceptions=False)

    return run
