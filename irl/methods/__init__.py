"""Ways to recover a reward or clone a policy, one file each."""

from typing import Any

from ..settings import Entry, look_up

METHODS = {
    "bc": Entry("from_expert.bc:BC", "clone the last stage's policy; no reward"),
    "lfl": Entry(
        "from_learner.lfl:LfL", "a log-probability reward, fitted to soft policy improvement"
    ),
    "lfl-tabular": Entry(
        "from_learner.lfl_tabular:TabularLfL", "lfl by maximum likelihood, for finite states"
    ),
    "natgrad": Entry("from_learner.natgrad:NatGrad", "match the learner's natural-gradient steps"),
    "logel": Entry("from_learner.logel:LOGEL", "match the policy gradients of linear clones"),
    "trex": Entry(
        "from_rankings.trex:TREX", "a network that ranks later stages above earlier ones"
    ),
    "gail": Entry("from_expert.gail:GAIL", "imitate an expert against a discriminator; no reward"),
    "airl": Entry("from_expert.airl:AIRL", "a reward from an expert, through a discriminator"),
    "dagger": Entry("from_expert.dagger:DAgger", "clone an expert that can be asked; no reward"),
    "maxent": Entry(
        "from_expert.maxent:MaxEnt", "a linear reward that matches an expert's features"
    ),
    "sqil": Entry("from_expert.sqil:SQIL", "Q-learning that rewards the expert's steps; no reward"),
    "density": Entry("from_expert.density:Density", "the log-density of an expert's steps"),
    "preferences": Entry(
        "from_rankings.preferences:Preferences", "a reward from comparisons of segments"
    ),
    "drex": Entry(
        "from_rankings.drex:DREX", "trex, on rollouts of the clone ranked by their noise"
    ),
    "logprob": Entry(
        "from_learner.logprob:LogProbability", "a control: the clone's own log-probability"
    ),
}
DEFAULT_METHOD = "natgrad"


def find_method(method: Any) -> tuple[str, Any]:
    return look_up("method", method, METHODS, __name__, ["needs", "fit"])
