"""Behavioural cloning as the baseline of batch RL."""

from collections.abc import Callable
from typing import Annotated, Any

from annotated_types import Ge

from ...demos.demos import Demos
from ..live_log import log_row
from ..methods.cloning import Cloner
from ..methods.from_expert.bc import BC
from ..models.policy import Policy
from ..runtime import Runtime
from ..settings import settings_class, warn_unused

_GAP = 1.3


@settings_class
class WholeLogBC(BC):
    last_stages: Annotated[int, Ge(0)] = 0  # the other offline methods are given all of them too


def clone_offline(
    settings: BC,
    demos: Demos,
    runtime: Runtime,
    steps: int,
    evaluate: Callable[[Policy], float] | None,
    eval_freq: int | None,
) -> tuple[Policy, list[dict[str, Any]], list[str]]:
    """The clone after at most `steps`, its log and its warnings. The last row is of that clone."""
    rows: list[dict[str, Any]] = []
    evaluated = 0

    def log_round(cloner: Cloner, loss: float) -> None:
        nonlocal evaluated
        done, score = cloner.steps_done, None
        # Cloning may stop long before the budget, so by default the gaps grow with the steps.
        due = done // eval_freq > evaluated // eval_freq if eval_freq else done > _GAP * evaluated
        if evaluate and due:
            evaluated, score = done, evaluate(cloner.policy())
        rows.append({"steps": done, "held_out_loss": loss, "eval_return": score})
        log_row(rows[-1])

    if not settings.last_stages:
        warn_unused(settings, ["warm_stages"], "while the whole log is cloned")
    found = settings.fit_within(demos, runtime, steps, log_round)
    assert found.clone is not None
    rows[-1]["eval_return"] = evaluate(found.clone) if evaluate else None
    return found.clone, rows, found.summary["warnings"]
