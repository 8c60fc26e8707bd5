"""A method's training of its policy, logged and kept so that `recover --resume` goes on with it."""

from collections.abc import Callable
from typing import Any

from ...demos.files import read_arrays, reading
from ..learners.training import CHECKPOINT_FILE, Training
from ..models.policy import Policy
from .simulator import Simulator

_CHECKPOINTS = 20  # in one training, since buffers make them large
_EARLIER = "earlier agent:"


def train_resumably(
    training: Training,
    simulator: Simulator,
    name: str,
    objective: Any = None,
    earlier: Training | None = None,
    after_stage: Callable[[Policy], None] = lambda _: None,
) -> None:
    """An `objective` that learns has `metrics`, a row for each update, `state` and `restore`.

    The agent of `earlier` takes the first steps of the budget.
    """
    folder, stages = simulator._folder, training.steps // training.learner.steps_per_stage
    if earlier and _steps_kept(simulator) <= earlier.steps:
        train_resumably(earlier, simulator, name, objective)
        training.follow(earlier)
    elif folder and _steps_kept(simulator) and (state := training.restore(folder)):
        with reading(folder / CHECKPOINT_FILE):
            if any(not name.startswith(_EARLIER) for name in state):
                objective.restore(state)
            if earlier:
                own = [name for name in state if name.startswith(_EARLIER)]
                earlier.agent.restore({name.removeprefix(_EARLIER): state[name] for name in own})
    finished = {_EARLIER + k: v for k, v in earlier.agent.state().items()} if earlier else {}
    for _ in training.stages(f"Training {name}"):
        after_stage(training.agent.policy)
        metrics = objective.metrics[-1] if objective and objective.metrics else {}
        log_stage(training, simulator, metrics)
        if folder and (stages - training.stages_done) % -(-stages // _CHECKPOINTS) == 0:
            training.write_checkpoint(folder, (objective.state() if metrics else {}) | finished)


def log_stage(training: Training, simulator: Simulator, metrics: dict[str, Any]) -> None:
    """Without the returns, which mean nothing while the reward changes."""
    row = {key: value for key, value in training.log[-1].items() if "return" not in key}
    simulator.log(row | metrics, training.agent.policy)


def _steps_kept(simulator: Simulator) -> int:
    folder = simulator._folder
    if not (folder and (folder / CHECKPOINT_FILE).exists()):
        return 0
    with reading(folder / CHECKPOINT_FILE):
        return read_arrays(folder / CHECKPOINT_FILE)[1]["log"][-1]["steps"]
