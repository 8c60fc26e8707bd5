"""Reinforcement-learning algorithms, one file each."""

from typing import Any

from ..settings import Entry, look_up

LEARNERS = {
    "ppo": Entry("ppo:PPO", "proximal policy optimisation, Gaussian or categorical"),
    "spi": Entry("spi:SPI", "exact soft policy improvement, on onlooker/Grid-v0"),
}


def find_learner(learner: Any) -> tuple[str, Any]:
    return look_up("learner", learner, LEARNERS, __name__)
