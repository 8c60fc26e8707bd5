"""Taking a method's steps, with a log and checkpoints."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...demos.files import read_arrays, reading, write_arrays
from ...demos.folders import OutputFolder
from ...demos.origin import Origin
from ...errors import OnlookerError
from ..learners.training import CHECKPOINT_FILE, write_log
from ..live_log import log_row, timed
from ..models.policy import Policy
from ..models.policy_files import write_policy
from ..runtime import progress
from .base import Diverged, Improver

_MOST_INTERVAL = 1000  # steps between checkpoints
_LEAST_ROWS = 10
_LEAST_EVALUATIONS = 10
# A checkpoint of the first release goes on as it began.
_ABSENT_AT_FIRST: dict[str, Any] = {"action_scale": 1, "logs.hypergradient": 0, "logs.rolls_out": 0}


def train_offline(
    improver: Improver,
    steps: int,
    folder: OutputFolder,
    origin: Origin,
    evaluate: Callable[[Policy], float] | None,
    eval_freq: int | None,
) -> list[dict[str, Any]]:
    """Take the steps that `folder` lacks, and return the log. `evaluate` is only logged."""
    log = _restore(improver, folder.path) if (folder.path / CHECKPOINT_FILE).exists() else []
    done = log[-1]["steps"] if log else 0
    eval_freq = eval_freq or max(steps // _LEAST_EVALUATIONS, 1)
    interval = min(max(steps // _LEAST_ROWS, 1), _MOST_INTERVAL, eval_freq)
    with progress("Training offline", max(steps, done), done) as advance:
        while done < steps:
            until = min(done + interval, steps)
            try:
                row: dict[str, Any] = {"steps": until, **improver.advance(done, until)}
            except Diverged:
                kept = f"{folder.out} keeps the checkpoint of step {done:,}. " if done else ""
                raise OnlookerError(
                    f"The values diverged before step {until:,}. {kept}"
                    "Start again, with --force and a lower learning_rate, or a higher kl_weight "
                    "(for bopah, min_kl_weight; for td3-bc, a lower alpha)."
                ) from None
            due = until == steps or until // eval_freq > done // eval_freq
            row["eval_return"] = evaluate(improver.policy) if evaluate and due else None
            log.append(row)
            log_row(row)
            with timed("saving"):
                write_arrays(folder.path / CHECKPOINT_FILE, improver.arrays(), {"log": log})
                write_policy(improver.policy, folder.path, origin)
            write_log(folder.path, log)
            folder.keep()
            advance(until - done)
            done = until
    # A kill may have come between the last checkpoint and these.
    write_policy(improver.policy, folder.path, origin)
    write_log(folder.path, log)
    return log


def _restore(improver: Improver, folder: Path) -> list[dict[str, Any]]:
    with reading(folder / CHECKPOINT_FILE):
        stored, header = read_arrays(folder / CHECKPOINT_FILE)
        stored = _ABSENT_AT_FIRST | stored
        for name, array in improver.arrays().items():
            array[...] = stored[name]
        return header["log"]
