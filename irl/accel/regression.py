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
    """One Adam step on the mean of ½ (output − target)² over `rows`, summed over outputs."""
    outputs = trainer.forward(inputs, rows)
    outputs[:] = (outputs - targets[rows].reshape(outputs.shape)) / len(rows)
    trainer.backward()
    trainer.step(rate, max_norm)
