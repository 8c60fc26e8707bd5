"""What a new user does: `make demo` in a fresh clone, and installs from a wheel and a git URL.

    python benchmarks/install.py FOLDER

FOLDER gets the clone and its environment, which the two installs reuse for their dependencies.
"""

import subprocess
import sys
from pathlib import Path

from tools import RUNS, command_cost, save_result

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

call(programs / "pip", "wheel", "-q", "--no-deps", "-w", folder, clone)
for name, source in (("wheel", next(folder.glob("*.whl"))), ("git URL", f"git+{clone.as_uri()}")):
    call(programs / "pip", "uninstall", "-qy", "onlooker")
    call(programs / "pip", "install", "-q", source)
    short = "--steps", 32_768, "--episodes", 4, "--force"
    call(programs / "onlooker", "run", "Reacher-v5", "--out", folder / "run", *short)
    save_result("install", name, {"report_bytes": (folder / "run" / "report.html").stat().st_size})
