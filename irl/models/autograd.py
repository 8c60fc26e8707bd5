"""Our networks and distributions in torch, for a GPU and for losses that need autograd."""

import torch

from .network import Network


def forward(network: Network, parameters: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    """What `network` would return if it had these flat `parameters`."""
    layers, _ = network.split(parameters)
    activate = getattr(torch, network.activation)
    for weight, bias in layers[:-1]:
        inputs = activate(torch.addmm(bias, inputs, weight))
    return torch.addmm(layers[-1][1], inputs, layers[-1][0])


def distribution(
    network: Network, parameters: torch.Tensor, inputs: torch.Tensor
) -> torch.distributions.Distribution:
    """A policy network's actions: Gaussian if it has log standard deviations, else categorical."""
    outputs = forward(network, parameters, inputs)
    _, log_std = network.split(parameters)
    if not len(log_std):
        return torch.distributions.Categorical(logits=outputs, validate_args=False)
    normal = torch.distributions.Normal(outputs, log_std.exp(), validate_args=False)
    return torch.distributions.Independent(normal, 1, validate_args=False)
