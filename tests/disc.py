"""An expert on onlooker/Disc-v0, who goes round either side."""

from dataclasses import replace

import gymnasium as gym
import numpy as np

import onlooker

DISC = "onlooker/Disc-v0"


def round_the_disc(position, side):
    target = np.array([0.6 * side, 0.0]) if position[1] < -0.05 else np.array([0.0, 1.0])
    return (target - position) / np.linalg.norm(target - position)


def disc_demos(episodes=20, sides=(-1, 1), seed=0):
    onlooker.Task.of(DISC)
    env, states, actions, rewards = gym.make(DISC), [], [], []
    for episode in range(episodes):
        obs, ended = env.reset(seed=1000 * seed + episode)[0], False
        for each, start in ((states, [obs]), (actions, []), (rewards, [])):
            each.append(start)
        while not ended:
            actions[-1].append(round_the_disc(obs, sides[episode % len(sides)]))
            obs, reward, ended, *_ = env.step(actions[-1][-1])
            states[-1].append(obs)
            rewards[-1].append(reward)
    flags = {"terminated": [True] * episodes, "truncated": [False] * episodes}
    columns = [[np.array(each) for each in column] for column in (states, actions, rewards)]
    demos = onlooker.Demos.from_arrays(*columns[:2], rewards=columns[2], task=DISC, **flags)
    return replace(demos, learner="finished policy")
