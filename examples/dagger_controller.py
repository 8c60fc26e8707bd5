"""DAgger from a hand-written controller: any function of one observation can be the expert."""

import sys

import onlooker

TASK, OUT = "CartPole-v1", "runs/dagger-controller"


def controller(observation):
    position, velocity, angle, angular_velocity = observation
    return int(0.1 * position + 0.3 * velocity + 3 * angle + angular_velocity > 0)


def main(steps=20_000):
    onlooker.record(TASK, f"{OUT}/demos", policy=controller, episodes=1, force=True)
    onlooker.recover(
        f"{OUT}/demos",
        f"{OUT}/clone",
        method="dagger",
        task=TASK,
        expert=controller,
        steps=steps,
        force=True,
        progress=True,
    )
    result = onlooker.evaluate(TASK, f"{OUT}/clone", expert=controller)
    print(f"The clone returns {result['mean_return']:.0f}.")
    print(f"The controller returns {result['expert_return']:.0f}.")
    return result


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
