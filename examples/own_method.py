"""A new method with its own torch loss, in a study beside the oracle and the controls."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import torch
from torch import nn

import onlooker


class RewardNet(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        inputs = observation_space.shape[0] + action_space.shape[0]
        self.layers = nn.Sequential(nn.Linear(inputs, 32), nn.Tanh(), nn.Linear(32, 1))

    def forward(self, obs, action, next_obs, terminated):
        return self.layers(torch.cat([next_obs, action], dim=1)).squeeze(1)


@dataclass(frozen=True, kw_only=True)
class Lateness:
    """The reward of a step is the logit that it comes late in the learner's log."""

    needs: ClassVar = onlooker.Needs(stages=2, vectors=True)
    gradient_steps: int = 1000

    def fit(self, demos, runtime):
        torch.manual_seed(runtime.seed)
        net = RewardNet(demos.observation_space, demos.action_space).to(runtime.device)
        optimizer = torch.optim.AdamW(net.parameters(), lr=3e-3)
        steps = demos.observations, demos.actions, demos.next_observations, demos.terminated
        columns = [*steps, demos.stage / demos.stage.max()]
        *inputs, lateness = (torch.tensor(c, device=runtime.device).float() for c in columns)
        for rows in torch.randint(demos.steps, (self.gradient_steps, 256)):
            logits = net(*(column[rows] for column in inputs))
            loss = nn.functional.binary_cross_entropy_with_logits(logits, lateness[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return onlooker.Recovery(reward=onlooker.TorchReward(net, demos))


def main(steps=327_680, seeds=(1, 2, 3)):
    Path("runs").mkdir(exist_ok=True)
    Path("runs/lateness.toml").write_text(
        'tasks = ["Reacher-v5"]\nmethods = ["own_method:Lateness", "natgrad"]\n'
        f"seeds = {list(seeds)}\nsteps = {steps}\n"
    )
    result = onlooker.study("runs/lateness.toml", "runs/lateness", progress=True)
    print(*result["groups"][0]["verdict"], result["report"], sep="\n")
    return result


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
