"""What a study of many cells costs beside its jobs: planning, scheduling, the report, a rerun.

    python benchmarks/large_study.py [CELLS]

One tiny cell is done in earnest. Every job of the large study then only copies that cell's files.
"""

import resource
import shutil
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cloudpickle
from tools import RUNS, save_result, seconds

import onlooker
from onlooker.demos.files import read_json, write_json
from onlooker.irl.study import cluster, commands

ROOT = RUNS / "large_study"
STUDY = """tasks = ["Pendulum-v1"]
methods = ["natgrad"]
seeds = {seeds}
steps = 1024
[settings]
stage_steps = 256
max_episode_steps = 16
check = false
"""


def copy_job(model: Path, sent: bytes, threads: int) -> tuple[dict, list]:
    job, _ = cloudpickle.loads(sent)
    name = job.result_file.stem.rpartition("-")[0]
    (file,) = model.glob(f"work/*/*/{name}-{'?' * 10}.json")
    job.result_file.parent.mkdir(parents=True, exist_ok=True)
    if job.folder:
        shutil.copytree(file.with_suffix(""), job.folder)
    write_json(job.result_file, result := read_json(file))
    return result, []


def study(name: str, cells: int) -> dict:
    (file := ROOT / f"{name}.toml").write_text(STUDY.format(seeds=list(range(cells))))
    return onlooker.study(file, ROOT / name, workers=2)


def measure(cells: int) -> dict:
    shutil.rmtree(ROOT, ignore_errors=True)
    ROOT.mkdir(parents=True)
    study("model", 1)
    spent = Counter()

    def timed(name: str):
        function = getattr(commands, name)

        def run(*arguments):
            start = time.perf_counter()
            found = function(*arguments)
            spent[name] += time.perf_counter() - start
            return found

        return run

    parts = {name: timed(name) for name in ("Plan", "execute", "summarize", "write_report")}
    with patch.object(cluster, "_perform", partial(copy_job, ROOT / "model")):
        with patch.multiple(commands, **parts):
            found = study("large", cells)
        assert found["jobs_run"] == found["jobs"], found["failures"][:1]
        again = seconds(study, "large", cells)
    return {
        "jobs": found["jobs"],
        "seconds": dict(spent),
        "seconds_of_a_rerun": again,
        "files": sum(file.is_file() for file in (ROOT / "large").rglob("*")),
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10,
    }


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    save_result("large_study", f"{count} cells", measure(count))
