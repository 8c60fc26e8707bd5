"""What a new user does: `make demo` in a fresh clone, and installs from a wheel and a git URL.

    python benchmarks/install.py FOLDER

FOLDER gets the clone and its environment, which has no extras and which the two installs reuse.
Outside the clone, each runs the README's commands, and must print no library's warning.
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

DEMOS, AGENT = "runs/first/demos", "runs/first/observer"
NEED_AN_EXTRA = {
    "arrow": "inspect empty.parquet",
    "atari": "record atari:Breakout --out x",
    "cluster": "study study.toml --out x",
    "envpool": "record envpool:CartPole-v1 --out x",
    "hdf5": f"export {DEMOS} --format d4rl --out x.hdf5",
    "minari": f"export {DEMOS} --format minari --out x/y-v0",
    "onnx": f"export {AGENT} --format onnx --out x.onnx",
    "tensorboard": "train Reacher-v5 --out x --tensorboard",
    "video": f"evaluate Reacher-v5 {AGENT} --video x.mp4",
}


def call(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, cwd=folder, stdout=sys.stderr)


def onlooker(line: str, status: int = 0) -> str:
    """What it prints."""
    command = [programs / "onlooker", *shlex.split(line)]
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    printed = ended.stdout + ended.stderr
    assert ended.returncode == status, printed
    assert not re.search(r"Warning|WARN|Traceback|site-packages", printed), printed
    return printed


def follow_readme(source: object, option: str = "") -> dict:
    """`option` is given to the commands that train."""
    call(programs / "pip", "uninstall", "-qy", "onlooker")
    call(programs / "pip", "install", "-q", source)
    shutil.rmtree(folder / "runs", ignore_errors=True)
    lines = re.findall(r"^onlooker (.*)", (clone / "README.md").read_text(), re.MULTILINE)
    lines = [f"{x} {option}" if x.startswith(("record", "train")) else x for x in lines]
    return {"README examples": len(lines), "seconds": sum(seconds(onlooker, x) for x in lines)}


folder.mkdir(exist_ok=True)
if not clone.exists():
    call("git", "clone", "-q", RUNS.parent.resolve(), clone)
call("make", "-C", clone, ".venv/.base")
save_result("install", "make demo", command_cost("make", "-C", clone, "demo"))
save_result("install", "git URL", follow_readme(f"git+{clone.as_uri()}", "--steps 65536"))

call(programs / "pip", "wheel", "-q", "--no-deps", "-w", folder, clone)
figures = follow_readme(next(folder.glob("*.whl")))
figures["slowest --help"] = max(seconds(onlooker, "--help") for _ in range(5))
(folder / "empty.parquet").write_bytes(b"PAR1" + bytes(8) + b"PAR1")
(folder / "study.toml").write_text('tasks = ["Pendulum-v1"]')
for extra, line in NEED_AN_EXTRA.items():
    assert f".[{extra}]" in (printed := onlooker(line, status=1)), printed
save_result("install", "wheel", figures | {"extras named": list(NEED_AN_EXTRA)})
