"""The whole job on a wrapped environment that has no id: a function that makes it is the task."""

import sys

import gymnasium as gym

import onlooker


class ParkOnTheRight(gym.Wrapper):
    """CartPole with a cost for standing anywhere but one metre to the right."""

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - 0.5 * abs(observation[0] - 1), *rest


def make_task():
    return ParkOnTheRight(gym.make("CartPole-v1"))


def main(steps=327_680):
    options = {"methods": ["natgrad"], "steps": steps, "force": True, "progress": True}
    result = onlooker.run(make_task, "runs/wrapped-task", **options)
    (group,) = result["groups"]
    natgrad = next(agent for agent in group["agents"] if agent["name"] == "natgrad")
    print(natgrad["in_words"], *group["verdict"], result["report"], sep="\n")
    return result


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
