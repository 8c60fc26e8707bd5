"""Python as a way in: names, reprs, progress, and what stays light."""

import ast
import importlib
import inspect
import pkgutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from rich.console import Console
from toys import SMALL_PPO, STAGE, TARGET

import onlooker
from onlooker.irl import terminal

ROOT = Path(__file__).parents[1]


def test_an_editor_sees_the_same_names_as_the_interpreter():
    tree = ast.parse((ROOT / "__init__.py").read_text("utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.level]
    seen = {
        alias.name: getattr(importlib.import_module(f"onlooker.{node.module}"), alias.name)
        for node in imports
        for alias in node.names
    }
    seen["list"] = seen.pop("list_names")
    assert seen == {name: getattr(onlooker, name) for name in dir(onlooker)}
    assert {*onlooker.__all__, "list"} == set(seen)
    assert onlooker.__version__ == version("onlooker")


def test_reprs_are_short_and_hold_no_address(target_demos, target_reward):
    shown = [
        onlooker.load_demos(target_demos),
        onlooker.load_policy(target_demos),
        onlooker.load_reward(target_reward),
        onlooker.Task(TARGET),
        onlooker.Recovery(reward=onlooker.load_reward(target_reward), summary={"a": [0] * 99}),
    ]
    for text in map(repr, shown):
        assert len(text) < 150 and " at 0x" not in text, text


@pytest.mark.parametrize("progress", [False, True])
def test_progress_shows_only_on_request(progress, tmp_path, capsys):
    onlooker.train(TARGET, tmp_path, steps=STAGE, progress=progress, settings=SMALL_PPO)
    printed = capsys.readouterr()
    assert ("Training" in printed.err) == progress and not printed.out


def test_bars_are_live_in_a_notebook(monkeypatch):
    monkeypatch.setattr(terminal, "Console", lambda **_: Console(force_jupyter=True))
    monkeypatch.setattr("rich.live.Live.start", lambda *_, **__: None)
    with terminal.showing_bars():
        assert not terminal.display.get().disable


def test_no_class_has_two_ancestors_of_ours():
    names = [
        module.name
        for package in ("demos", "features", "irl")
        for module in pkgutil.walk_packages([str(ROOT / package)], f"onlooker.{package}.")
    ]
    classes = {
        cls
        for name in names
        for _, cls in inspect.getmembers(importlib.import_module(name), inspect.isclass)
    }
    ours = {cls for cls in classes if cls.__module__.startswith("onlooker")}
    assert len(ours) > 100
    assert [cls for cls in ours if len(ours.intersection(cls.__mro__[1:])) > 1] == []


def test_the_main_path_never_imports_torch(tmp_path):
    script = f"""
import sys, onlooker
small = {{"steps": {4 * STAGE}, "settings": {SMALL_PPO}}}
onlooker.record("Pendulum-v1", "demos", **small)
onlooker.recover("demos", "reward", settings={{"fit_rounds": 1, "folds": 2}})
onlooker.train("Pendulum-v1", "observer", reward="reward", init="reward", **small)
onlooker.evaluate("Pendulum-v1", "observer", expert="demos", episodes=1)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
