"""What only a process of its own can show: signals, and what is imported."""

import csv
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from toys import SMALL_PPO, STAGE, TARGET

import onlooker

# A process started in the background inherits an ignored Ctrl-C.
MAIN = (
    "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    "from onlooker.cli import main; main()"
)


def logged_steps(folder):
    if not (folder / "log.csv").exists():
        return []
    with (folder / "log.csv").open() as file:
        return [int(row["steps"]) for row in csv.DictReader(file)]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["record", "train"])
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_resume_completes_stopped_work(name, stop, command, tmp_path):
    arguments = [name, TARGET, "--out", str(tmp_path), "--threads=1"]
    arguments += [f"--set={key}={value}" for key, value in SMALL_PPO.items()]
    with subprocess.Popen(
        [sys.executable, "-c", MAIN, *arguments, f"--steps={2000 * STAGE}"],
        cwd=Path(__file__).parent,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while process.poll() is None and len(logged_steps(tmp_path)) < 2:
            time.sleep(0.02)
        process.send_signal(getattr(signal, stop))
        message = process.communicate()[1]
    if stop == "SIGINT":
        assert process.returncode == 130
        assert "--resume" in message and "Traceback" not in message
    else:
        assert process.returncode == -signal.SIGKILL

    stages = len(logged_steps(tmp_path)) + 3
    assert onlooker.inspect(tmp_path)["finished"] is False
    result = command(*arguments, f"--steps={stages * STAGE}", "--resume", "--json")
    assert json.loads(result.stdout)["stages"] == stages
    assert logged_steps(tmp_path) == [STAGE * (stage + 1) for stage in range(stages)]
    assert onlooker.inspect(tmp_path)["finished"] is True
    if name == "record":
        demos = onlooker.load_demos(tmp_path)
        assert demos.steps == stages * STAGE
        # An episode that the stop cut short is not joined to one that began after it.
        assert set(demos.episode_sums(demos.has_next)) == {10}


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"]])
def test_help_imports_nothing_heavy(arguments, tmp_path):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", MAIN, *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.stdout.startswith("Usage:") and "click" in imported
    assert not imported & {"torch", "mujoco", "gymnasium", "numba", "numpy"}
