"""Batch RL: a better policy from demos, with no simulator."""

from typing import Any

from ..settings import Entry, look_up

OFFLINE_METHODS = {
    "bc": Entry("cloned:WholeLogBC", "clone the whole log; needs no rewards"),
    "klac": Entry("klac:KLAC", "an actor-critic held near the clone by a fixed KL weight"),
    "bopah-single": Entry("bopah:BOPAHSingle", "klac, with its weight tuned on held-out episodes"),
    "bopah": Entry("bopah:BOPAH", "klac, with a tuned weight that depends on the state"),
    "iql": Entry("iql:IQL", "implicit Q-learning: clone the log, weighted by advantage"),
    "td3-bc": Entry("td3_bc:TD3BC", "TD3 with a cloning term; for continuous actions"),
}
GRADIENT_STEPS = 30_000


def find_offline_method(method: Any) -> tuple[str, Any]:
    offers = ["needs", "problem", "start"]
    return look_up("offline method", method, OFFLINE_METHODS, __name__, offers)
