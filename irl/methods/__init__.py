"""Ways to recover a reward or clone a policy, one file each."""

from typing import Any

from ..settings import Entry, look_up

METHODS = {
    "bc": Entry("bc:BC", "clone the last stage's policy; no reward"),
    "lfl": Entry("lfl:LfL", "a log-probability reward, fitted to soft policy improvement"),
    "lfl-tabular": Entry("lfl_tabular:TabularLfL", "lfl by maximum likelihood, for finite states"),
    "logprob": Entry("logprob:LogProbability", "a control: the clone's own log-probability"),
}
DEFAULT_METHOD = "lfl"


def find_method(method: Any) -> tuple[str, Any]:
    return look_up("method", method, METHODS, __name__)
