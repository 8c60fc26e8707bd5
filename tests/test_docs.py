"""The examples of the README and the manual, run in order on a small budget.

A block whose first line is `# NAME.py` or `# NAME.toml` is saved as that file.
"""

import re
import shlex
import shutil
import sys
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from quick import score
from toys import SLOPE, SMALL_PPO

import onlooker
from onlooker.cli import main
from onlooker.irl.methods import find_method
from onlooker.irl.study.local import side_by_side
from onlooker.irl.study.spec import read_spec

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text()) and page.stem not in ("tutorial", "results")
]
SHORT_FITS = {
    "cloning._STEPS_PER_ROUND": (4, 4),
    "from_expert.refit._STEPS_PER_GRADIENT_STEP": 10**6,
    "from_expert.refit._FEWEST_GRADIENT_STEPS": 3,
    "from_learner.growth._MOST_MOVES": 3,
}
SHORT_DEFAULTS = {
    "natgrad": {"clone_min_updates": 5, "fit_rounds": 2, "folds": 2},
    "lfl": {"gradient_steps": 20},
    "trex": {"gradient_steps": 20},
    "drex": {"gradient_steps": 20},
}

pytestmark = pytest.mark.usefixtures("blank_figures")


@contextmanager
def small_budget():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("onlooker.irl.learners.base.STAGE_STEPS", 256)
        for name, value in SHORT_FITS.items():
            patch.setattr(f"onlooker.irl.methods.{name}", value)
        for method, defaults in SHORT_DEFAULTS.items():
            for name, value in defaults.items():
                patch.setitem(find_method(method)[1].__init__.__kwdefaults__, name, value)
        for module in ("pipeline", "study.group"):
            patch.setattr(f"onlooker.irl.{module}.DEFAULT_STAGES", 6)
        patch.setattr("onlooker.irl.study.commands.open_cluster", lambda *_: side_by_side(1, None))
        patch.setattr("onlooker.irl.study.commands._copies", lambda *_: None)  # which lack these
        patch.setattr(sys, "path", sys.path.copy())
        yield


def shortened(words):
    if words[0] == "recover" and "--method" in words:
        method = find_method(words[words.index("--method") + 1])[1]
        words += ["--steps=1024"] * method.needs.simulator
    brief = {"offline": ["--steps=40"], "estimate": ["--set=estimate_steps=20"]}
    brief["run"] = ["--episodes=2"]
    return words + brief.get(words[0], [])


def follow(page):
    """Returns how many examples ran."""
    count = 0
    for language, code in BLOCK.findall(page.read_text()):
        code = re.sub(r"\b(100_000|65536)\b", "1024", code)
        if named := re.match(r"# ([\w-]+\.(py|toml))\n", code):
            Path(named[1]).write_text(code)
            sys.path.append(str(Path.cwd()))
            if language == "toml":
                assert read_spec(Path(named[1])).tasks
        elif language == "python":
            exec(compile(code, page, "exec"), {})
            count += 1
        else:
            for line in re.findall(r"^onlooker .*", code, re.MULTILINE):
                words = shortened(shlex.split(line, comments=True)[1:])
                result = CliRunner().invoke(main, words, catch_exceptions=False)
                assert result.exit_code == 0, f"{line}\n{result.stderr}"
                count += 1
    return count


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """What the tutorial leaves, and the files that other pages take the reader to have."""
    folder = tmp_path_factory.mktemp("reader")
    with chdir(folder), small_budget():
        assert follow(ROOT / "docs" / "tutorial.md") == 7
        rows = np.random.default_rng(0).uniform(-1, 1, (400, 7))
        rows[:, 6] = np.arange(400) % 200 == 199
        np.savez("expert.npz", observations=rows[:, :3], actions=rows[:, 3], rewards=rows[:, 4])
        np.savetxt("log.csv", rows[:, :3], delimiter=",", header="x,joint_a,torque", comments="")
        np.savetxt("bare.csv", rows, "%g", ",")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, workplace, tmp_path):
    if page.stem != "README":
        shutil.copytree(workplace, tmp_path, dirs_exist_ok=True)
    with chdir(tmp_path), small_budget():
        assert follow(page)


def test_the_toy_method_is_short_and_learns(climbing_demos, tmp_path):
    code = BLOCK.search((ROOT / "docs" / "extending.md").read_text())[2]
    assert len(code.splitlines()) < 40
    exec(code, scope := {"__name__": __name__})
    onlooker.recover(climbing_demos[SLOPE], tmp_path / "reward", method=scope["Drift"](ridge=0.1))
    options = {"reward": tmp_path / "reward", "steps": 2048, "settings": SMALL_PPO}
    onlooker.train(SLOPE, tmp_path / "observer", **options)
    assert score(SLOPE, tmp_path / "observer", stochastic=True) > 4


def test_the_slider_example_recovers_its_reward(tmp_path):
    blocks = [code for _, code in BLOCK.findall((ROOT / "docs" / "own-task.md").read_text())]
    exec(blocks[0].partition("gym.register")[0], scope := {})
    task = onlooker.Task(scope["Slider"], {"max_episode_steps": 50})
    steps = int(re.search(r"--steps (\d+)", blocks[1])[1])
    onlooker.record(task, tmp_path / "log", steps=steps, threads=1)
    found = onlooker.recover(tmp_path / "log", tmp_path / "reward", threads=1)
    assert found["segment_correlation"] > 0.95


def test_a_summary_takes_numpy_values_but_no_others():
    assert type(onlooker.Recovery(summary={"count": np.int64(3)}).summary["count"]) is int
    with pytest.raises(onlooker.OnlookerError, match="finite numbers"):
        onlooker.Recovery(summary={"loss": np.nan})


def test_a_class_that_is_no_method_is_refused(target_demos, tmp_path):
    with pytest.raises(onlooker.OnlookerError, match="is no method: it lacks needs and fit"):
        onlooker.recover(target_demos, tmp_path, method="toys:Slope")
