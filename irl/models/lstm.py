"""A network with an LSTM, and the policy of `recurrent-ppo`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from ...demos.frames import pieces
from .encoders import EncodedNetwork, Encoder
from .policy import Policy


class LSTMEncoder(nn.Module):
    """Each step's code, and beside it the output of an LSTM that has read the codes so far."""

    def __init__(self, present: Encoder, units: int) -> None:
        super().__init__()
        self.present = present
        self.memory = nn.LSTM(present.width, units, batch_first=True)
        self.width = present.width + units

    def forward(self, rows: Tensor, mask: Tensor, states: Tensor) -> Tensor:
        """`rows` are the steps of one sequence after the other, which fill the (S, T) `mask`."""
        return self.read(rows, mask, states)[0]

    def read(self, rows: Tensor, mask: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        """With the states after T steps. A state is h, then c."""
        codes = self.present(rows)
        padded = codes.new_zeros((*mask.shape, codes.shape[1])).index_put((mask,), codes)
        first = tuple(each.contiguous() for each in states[None].chunk(2, dim=2))
        outputs, last = self.memory(padded, first)
        return torch.cat([codes, outputs[mask]], dim=1), torch.cat(last, dim=2)[0]

    def step(self, rows: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        return self.read(rows, torch.ones((len(rows), 1), dtype=torch.bool), states)


def lstm_network(
    space: spaces.Space, sizes: Sequence[int], activation: str, extra: int, memory: int
) -> EncodedNetwork:
    network = EncodedNetwork(space, sizes, activation, extra, 0, memory, LSTMEncoder)
    # An open forget gate, so that the first gradients reach back (Jozefowicz et al., 2015).
    network.encoder.get_parameter("memory.bias_ih_l0").detach()[memory : 2 * memory] = 1
    return network


def blank_states(network: EncodedNetwork, count: int) -> np.ndarray:
    return np.zeros((count, 2 * network.memory), np.float32)


class LSTMPolicy(Policy):
    """A state is one row an episode. Its likelihood needs that state, which a log does not keep."""

    network: EncodedNetwork
    has_likelihood = False

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        """As at the start of an episode. `predict` and `actor` carry the memory along."""
        return self._remember(observations, blank_states(self.network, len(observations)))[0]

    def step(
        self, observations: np.ndarray, noise: np.ndarray | None, state: Any, starts: Any
    ) -> tuple[np.ndarray, Any]:
        known = blank_states(self.network, len(observations)) if state is None else state[0]
        if starts is not None:
            known = known * ~np.asarray(starts, bool).reshape(-1, 1)
        outputs, memory = self._remember(observations, known)
        return self.sampled(outputs, noise), (memory,)

    def log_probability_in(
        self, states: np.ndarray, observations: np.ndarray, actions: np.ndarray
    ) -> np.ndarray:
        """ln π(a | s, state), shape (N,)."""
        parts = [self._remember(observations[x], states[x])[0] for x in pieces(observations)]
        return self.log_probability_of(np.concatenate(parts), actions)

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "memory_units": self.network.memory}

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, header = super().contents()
        return arrays, {**header, "model": "lstm"}

    def _remember(self, observations: np.ndarray, state: np.ndarray) -> tuple[Any, Any]:
        return self.network.step(self.normalizer(observations), state)
