"""What a new user does: `make demo` in a fresh clone, and installs from a wheel and a git URL.

    python benchmarks/install.py FOLDER

FOLDER gets the clone and its environment, which the two installs reuse for their dependencies.
The wheel runs the README's commands as they stand, outside the clone.
"""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tools import RUNS, command_cost, save_result, seconds

folder = Path(sys.argv[1]).resolve()
clone = folder / "clone"
programs = clone / ".venv" / "bin"


def call(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, cwd=folder, stdout=sys.stderr)


folder.mkdir(exist_ok=True)
if not clone.exists():
    call("git", "clone", "-q", RUNS.parent.resolve(), clone)
call("make", "-C", clone, ".venv/.base")
save_result("install", "make demo", command_cost("make", "-C", clone, "demo"))


def install(source: object) -> None:
    call(programs / "pip", "uninstall", "-qy", "onlooker")
    call(programs / "pip", "install", "-q", source)


install(f"git+{clone.as_uri()}")
short = "--steps", 32_768, "--episodes", 4, "--force"
call(programs / "onlooker", "run", "Reacher-v5", "--out", folder / "run", *short)
save_result("install", "git URL", {"report_bytes": (folder / "run" / "report.html").stat().st_size})

call(programs / "pip", "wheel", "-q", "--no-deps", "-w", folder, clone)
install(next(folder.glob("*.whl")))
shutil.rmtree(folder / "runs", ignore_errors=True)
examples = re.findall(r"^onlooker (.*)", (clone / "README.md").read_text(), re.MULTILINE)
total = sum(seconds(call, programs / "onlooker", *shlex.split(line)) for line in examples)
helps = [seconds(call, programs / "onlooker", "--help") for _ in range(5)]
figures = {"README examples": len(examples), "seconds": total, "slowest --help": max(helps)}
save_result("install", "wheel", figures)
