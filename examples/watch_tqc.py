"""Watch sb3-contrib's TQC learn, recover its reward, and train another TQC on that."""

import sys

from sb3_contrib import TQC

import onlooker

TASK, OUT = "Pendulum-v1", "runs/tqc"


def main(steps=12_000):
    tqc = onlooker.SB3(TQC, "MlpPolicy", learning_rate=1e-3, policy_kwargs={"net_arch": [64, 64]})
    options = {"learner": tqc, "steps": steps, "settings": {"stage_steps": steps // 8}}
    onlooker.record(TASK, f"{OUT}/demos", force=True, progress=True, **options)

    # trex assumes only that later is better, which suits a learner with a replay buffer.
    onlooker.recover(f"{OUT}/demos", f"{OUT}/reward", method="trex", force=True, progress=True)

    reward = f"{OUT}/reward"
    onlooker.train(TASK, f"{OUT}/observer", reward=reward, force=True, progress=True, **options)
    result = onlooker.evaluate(TASK, f"{OUT}/observer", expert=f"{OUT}/demos")
    print(f"The observer returns {result['mean_return']:.0f}.")
    print(f"The learner returns {result['expert_return']:.0f}.")
    return result


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
