"""Studies on real Dask clusters, on loopback, with workers and commands that get killed."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from test_study import study_text

import onlooker
from onlooker.irl.study import commands
from onlooker.irl.study.local import side_by_side

BIN = Path(sys.executable).parent
PATIENCE = 180


def stalls_once(observations, actions, next_observations, terminated, info):
    """A reward that, when a file asks for it, reports its process in mid-training and waits."""
    request = Path(os.environ.get("STALL_REQUEST", "absent"))
    if len(actions) > 100:
        with suppress(FileNotFoundError):
            request.rename(request.with_name(f"stalled-{os.getpid()}"))
            time.sleep(PATIENCE)
    return actions[:, 0]


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.fixture(scope="module")
def study_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.toml"
    task = '[{task = "toys:Target-v0", settings.true_reward = "test_cluster:stalls_once"}]'
    path.write_text(study_text(tasks=task))
    return path


@pytest.fixture(scope="module")
def undisturbed(study_file):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(commands, "open_cluster", lambda *_: side_by_side(1, None))
        return onlooker.study(study_file, study_file.with_name("out"))["groups"]


@pytest.fixture
def start(tmp_path):
    """Start a program in a process group of its own, which is killed when the test ends."""
    environment = {
        **os.environ,
        "PYTHONPATH": str(Path(__file__).parent),
        "STALL_REQUEST": str(tmp_path / "request"),
    }

    def stop(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()

    with ExitStack() as stack:

        def launch(program, *arguments):
            process = subprocess.Popen(
                [BIN / program, *map(str, arguments)],
                env=environment,
                stdout=subprocess.PIPE,
                cwd=tmp_path,
                start_new_session=True,
            )
            stack.callback(stop, process)
            return process

        yield launch


def test_killing_a_worker_during_a_cell_changes_no_result(start, study_file, undisturbed, tmp_path):
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    meeting = "--scheduler-file", tmp_path / "scheduler.json"
    start("dask", "scheduler", *local, "--port", 0, *meeting)
    workers = [
        start("dask", "worker", *local, *meeting, "--nthreads", 1, "--no-nanny") for _ in "ab"
    ]
    wait_for(lambda: meeting[1].exists() and meeting[1].read_text().endswith("}"))
    address = json.loads(meeting[1].read_text())["address"]
    (tmp_path / "request").touch()

    study = start("onlooker", "study", study_file, "--out", "out", "--scheduler", address, "--json")
    stalled = int(wait_for(lambda: next(tmp_path.glob("stalled-*"), None)).name.split("-")[1])
    assert stalled in [worker.pid for worker in workers]
    os.kill(stalled, signal.SIGKILL)

    result = json.loads(study.communicate(timeout=PATIENCE)[0])
    assert (result["failures"], result["groups"]) == ([], undisturbed)


def test_killing_the_command_loses_no_finished_job(start, study_file, undisturbed, tmp_path):
    arguments = "study", study_file, "--out", "out", "--workers", 2, "--json"
    (tmp_path / "request").touch()
    study = start("onlooker", *arguments)
    # One seed stalls in its recording while the other finishes.
    wait_for(lambda: len(list(tmp_path.glob("out/work/*/*/score-*.json"))) == 5)
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/work/*/*/*.json")}

    family = [psutil.Process(study.pid), *psutil.Process(study.pid).children(recursive=True)]
    sockets = [each for process in family for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    study.kill()
    study.wait()

    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    wait_for(lambda: not any(map(alive, family)))

    result = json.loads(start("onlooker", *arguments).communicate(timeout=PATIENCE)[0])
    assert result["groups"] == undisturbed
    assert result["jobs_run"] == result["jobs"] - len(finished)
    assert all(path.stat().st_mtime_ns == then for path, then in finished.items())
