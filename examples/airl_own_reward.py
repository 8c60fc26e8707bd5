"""AIRL with your own reward network, and a new agent trained on what it learns."""

import sys

import torch
from torch import nn

import onlooker

TASK, OUT = "Reacher-v5", "runs/airl-own-reward"


class RewardNet(nn.Module):
    """A function of the state that a step reaches, less a learned cost of the action."""

    def __init__(self, observation_space, action_space, units=64):
        super().__init__()
        width = observation_space.shape[0]
        self.state = nn.Sequential(nn.Linear(width, units), nn.ReLU(), nn.Linear(units, 1))
        self.log_cost = nn.Parameter(torch.zeros(()))

    def forward(self, obs, action, next_obs, terminated):
        return self.state(next_obs).squeeze(1) - self.log_cost.exp() * action.square().sum(1)


def main(steps=1_000_000):
    options = {"steps": steps, "force": True, "progress": True}
    onlooker.train(TASK, f"{OUT}/expert", **options)
    onlooker.record(TASK, f"{OUT}/demos", policy=f"{OUT}/expert", episodes=100, force=True)

    own = {"reward_net": RewardNet, "reward_net_kwargs": {"units": 32}}
    onlooker.recover(
        f"{OUT}/demos", f"{OUT}/reward", method="airl", task=TASK, settings=own, **options
    )

    # The folder holds the weights and no code, so the class is named again.
    reward = onlooker.load_reward(f"{OUT}/reward", network=RewardNet)
    onlooker.train(TASK, f"{OUT}/observer", reward=reward, **options)
    result = onlooker.evaluate(TASK, f"{OUT}/observer", expert=f"{OUT}/expert")
    print(f"The observer returns {result['mean_return']:.1f}.")
    print(f"The expert returns {result['expert_return']:.1f}.")
    return result


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
