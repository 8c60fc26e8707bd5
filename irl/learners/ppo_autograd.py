"""PPO's minibatch epochs in torch: the path for a GPU, and the reference for `ppo_fused`."""

import numpy as np
import torch

from ..accel.network import Network, Trainer
from ..accel.ppo_fused import Samples, StepSettings
from ..models import autograd


def actor_loss(
    network: Network, parameters: torch.Tensor, batch: list[torch.Tensor], step: StepSettings
) -> torch.Tensor:
    inputs, actions, old, advantages, _, clip_ranges = batch
    if len(advantages) > 1:
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    new, entropy = autograd.log_probability_and_entropy(
        network, parameters, inputs, actions, step.edges
    )
    ratio = (new - old).clamp(max=20).exp()
    clipped = ratio.clamp(*clip_ranges.T.to(ratio.dtype))
    surrogate = torch.minimum(ratio * advantages, clipped * advantages)
    return -surrogate.mean() - step.ent_coef * entropy.mean()


def critic_loss(
    network: Network, parameters: torch.Tensor, batch: list[torch.Tensor], step: StepSettings
) -> torch.Tensor:
    inputs, *_, returns, _ = batch
    return 0.5 * (autograd.forward(network, parameters, inputs)[:, 0] - returns).square().mean()


def update(
    actor: Trainer | None,
    critic: Trainer,
    samples: Samples,
    minibatches: list[np.ndarray],
    step: StepSettings,
    device: str,
) -> None:
    """Parameters and Adam's moments live in the trainers and visit the device for one update."""
    columns = [torch.as_tensor(column, device=device) for column in samples]
    order = torch.as_tensor(np.concatenate(minibatches), device=device)
    for trainer, loss in ((actor, actor_loss), (critic, critic_loss)):
        if trainer is None:
            continue
        parameters = torch.tensor(trainer.network.parameters, device=device, requires_grad=True)
        moments = torch.tensor(trainer.moments, device=device)
        optimizer = torch.optim.Adam([parameters], step.learning_rate, eps=1e-5)
        optimizer.state[parameters] = {
            "step": torch.tensor(float(trainer.steps)),
            "exp_avg": moments[0],
            "exp_avg_sq": moments[1],
        }
        for rows in order.split([len(rows) for rows in minibatches]):
            optimizer.zero_grad()
            loss(trainer.network, parameters, [c[rows] for c in columns], step).backward()
            torch.nn.utils.clip_grad_norm_(parameters, step.max_grad_norm)
            optimizer.step()
        trainer.network.parameters[:] = parameters.detach().cpu().numpy()
        trainer.moments[:] = moments.cpu().numpy()
        trainer.steps += len(minibatches)
