"""A method's training of its policy, logged and kept so that `recover --resume` goes on with it."""

from typing import Any

from ...demos.files import reading
from ..learners.training import CHECKPOINT_FILE, Training
from .simulator import Simulator

_CHECKPOINTS = 20  # in one training, since buffers make them large


def train_resumably(
    training: Training, simulator: Simulator, name: str, objective: Any = None
) -> None:
    """An `objective` that learns has `metrics`, a row for each update, `state` and `restore`."""
    folder, stages = simulator._folder, training.steps // training.learner.steps_per_stage
    if folder and (folder / CHECKPOINT_FILE).exists() and (state := training.restore(folder)):
        with reading(folder / CHECKPOINT_FILE):
            objective.restore(state)
    for _ in training.stages(f"Training {name}"):
        metrics = objective.metrics[-1] if objective and objective.metrics else {}
        log_stage(training, simulator, metrics)
        if folder and (stages - training.stages_done) % -(-stages // _CHECKPOINTS) == 0:
            training.write_checkpoint(folder, objective.state() if metrics else None)


def log_stage(training: Training, simulator: Simulator, metrics: dict[str, Any]) -> None:
    """Without the returns, which mean nothing while the reward changes."""
    row = {key: value for key, value in training.log[-1].items() if "return" not in key}
    simulator.log(row | metrics, training.agent.policy)
