"""Least-squares regression of a network, with its gradient written out."""

import numpy as np

from .network import Trainer


def regression_step(
    trainer: Trainer,
    inputs: np.ndarray,
    targets: np.ndarray,
    rows: np.ndarray,
    rate: float,
    max_norm: float,
) -> None:
    """One Adam step on the mean of ½ (output − target)² over `rows`, for a single output."""
    outputs = trainer.forward(inputs, rows)[:, 0]
    outputs[:] = (outputs - targets[rows]) / len(rows)
    trainer.backward()
    trainer.step(rate, max_norm)
