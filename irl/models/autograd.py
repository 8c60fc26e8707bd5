"""Our networks and distributions in torch, for a GPU and for losses that need autograd."""

from collections.abc import Sequence

import numpy as np
import torch

from ..accel.network import Network


def forward(network: Network, parameters: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    """What `network` would return if it had these flat `parameters`."""
    layers, _ = network.split(parameters)
    activate = getattr(torch, network.activation)
    inputs = network.encode(parameters, inputs)
    for weight, bias in layers[:-1]:
        inputs = activate(torch.addmm(bias, inputs, weight))
    return torch.addmm(layers[-1][1], inputs, layers[-1][0])


def log_probability_and_entropy(
    network: Network,
    parameters: torch.Tensor,
    inputs: torch.Tensor,
    actions: torch.Tensor,
    edges: Sequence[int] | np.ndarray = (),
) -> tuple[torch.Tensor, torch.Tensor]:
    """Gaussian if the network has log standard deviations, else categorical between `edges`."""
    outputs = forward(network, parameters, inputs)
    _, log_std = network.split(parameters)
    if len(log_std):
        normal = torch.distributions.Normal(outputs, log_std.exp(), validate_args=False)
        return normal.log_prob(actions).sum(1), normal.entropy().sum(1)
    cuts = [int(edge) for edge in edges[1:-1]]
    logs = [logits.log_softmax(1) for logits in outputs.tensor_split(cuts, dim=1)]
    chosen = actions.long().reshape(len(actions), -1)
    taken = torch.cat([each.gather(1, chosen[:, [i]]) for i, each in enumerate(logs)], dim=1)
    joined = torch.cat(logs, dim=1)
    return taken.sum(1), -(joined.exp() * joined).sum(1)
