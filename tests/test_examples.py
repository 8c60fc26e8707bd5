"""The scripts of examples/, on a small budget."""

import ast
import importlib
import sys
from pathlib import Path

import pytest
from test_docs import small_budget

import onlooker

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)

    def main(name, *arguments):
        with small_budget():
            return importlib.import_module(name).main(*arguments)

    yield main
    for script in EXAMPLES.glob("*.py"):
        sys.modules.pop(script.stem, None)


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_is_short_and_uses_public_names_alone(script):
    source = script.read_text("utf-8")
    assert len(source.splitlines()) < 60
    assert "from onlooker" not in source and "import onlooker." not in source
    attributes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)]
    used = {node.attr for node in attributes if getattr(node.value, "id", None) == "onlooker"}
    assert used and used <= set(dir(onlooker))
    assert f"`{script.name}`" in (EXAMPLES.parent / "docs" / "python.md").read_text("utf-8")


def test_a_method_of_ones_own_runs_in_a_study(run):
    result = run("own_method", 1024, [1])
    rows = {agent["name"]: agent for agent in result["groups"][0]["agents"]}
    assert not result["failures"]
    assert {"own_method:Lateness", "oracle", "constant", "clone"} <= set(rows)
    (reward,) = Path("runs/lateness").glob("work/*/*/recover-own_method*/")
    assert onlooker.inspect(reward)["reward"]["network"] == "own_method:RewardNet"


def test_airl_trains_ones_own_reward_network(run):
    assert run("airl_own_reward", 1024)["episodes"] == 20
    stored = onlooker.inspect("runs/airl-own-reward/reward")["reward"]
    assert (stored["network"], stored["network_kwargs"]) == (
        "airl_own_reward:RewardNet",
        {"units": 32},
    )


def test_a_cnn_clones_from_pixels(run):
    assert run("clone_pixels", 1200)["normalized_score"] > 0.7


def test_tqc_is_watched_and_observes(run):
    assert run("watch_tqc", 160)["episodes"] == 20
    for folder in ("demos", "observer"):
        assert onlooker.inspect(f"runs/tqc/{folder}")["settings"]["learner"].endswith("TQC")


def test_dagger_matches_a_controller(run):
    assert run("dagger_controller", 2000)["normalized_score"] > 0.9


def test_a_wrapped_task_runs_whole(run):
    result = run("wrapped_task", 1024)
    assert not result["failures"] and result["groups"][0]["task"] != "CartPole-v1"
