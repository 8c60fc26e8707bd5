"""A user's networks. Folders in released/ hold this file's checksum, so it must not change."""

import torch


class OwnReward(torch.nn.Module):
    def __init__(self, observation_space, action_space, scale=1.0):
        super().__init__()
        self.layer, self.scale = torch.nn.Linear(3, 1), scale

    def forward(self, obs, action, next_obs, terminated):
        return self.scale * self.layer(next_obs)[:, 0]


class OwnPolicy(torch.nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)

    def forward(self, obs):
        return torch.distributions.Normal(self.layer(obs), 1.0)
