"""Behavioural cloning from pixels, with your own convolutional network as the policy."""

import sys

import numpy as np
import torch
from torch import nn

import onlooker

# A 9 × 9 picture centred on the agent, and a goal that names one of three coloured landmarks.
TASK, OUT = "onlooker/Navigation-v0", "runs/clone-pixels"
MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


def expert(observation):
    """Step towards the goal's landmark, and not onto another."""
    landmarks = observation["image"] == 255
    goal = np.argwhere(landmarks[..., observation["goal"]])[0]
    cells = MOVES + 4
    distances = np.abs(cells - goal).sum(axis=1)
    is_blocked = landmarks[*cells.T].any(axis=1) & (distances > 0)
    return int((distances + 100 * is_blocked).argmin())


class CNN(nn.Module):
    def __init__(self, observation_space, action_space, channels=16):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(4, channels, 3),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(channels * 7 * 7, int(action_space.n)),
        )

    def forward(self, obs):
        image = obs["image"].permute(0, 3, 1, 2) / 255
        wanted = (image * obs["goal"][:, :, None, None]).sum(1, keepdim=True)  # goal is one-hot
        return torch.distributions.Categorical(logits=self.layers(torch.cat([image, wanted], 1)))


def main(steps=10_000):
    onlooker.record(TASK, f"{OUT}/demos", policy=expert, episodes=steps // 4, force=True)
    own = {"policy_net": CNN, "policy_net_kwargs": {"channels": 32}, "n_epochs": 20}
    onlooker.recover(f"{OUT}/demos", f"{OUT}/clone", method="bc", settings=own, force=True)
    result = onlooker.evaluate(TASK, f"{OUT}/clone", network=CNN, expert=expert, episodes=200)
    print(f"The clone's normalised score is {result['normalized_score']:.2f}.")
    return result


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
