"""What is known about how well each method recovers the reward of each kind of learner."""

# The pairs in the table of docs/results.md with a segment correlation under 0.8, or with no reward.
_POOR = {
    "trex": {"trgppo", "trpo", "a2c"},
    "lfl": {"trgppo", "trpo", "a2c", "sac", "double-dqn"},
}
_UNTRIED = {"off-policy-ac", "replay-a2c", "dqn", "ddpg", "joint-ddpg", "recurrent-ddpg", "td3"}


def learner_warnings(method: str, learner: str | None) -> list[str]:
    if learner in _POOR.get(method, ()):
        return [
            f"In our study {method} recovered the reward of {learner} poorly. Use --method natgrad."
        ]
    if method == "logel" and learner in _UNTRIED:
        return [
            f"logel assumes on-policy gradient steps, and has not been measured on {learner}. "
            "Use --method natgrad, which has a model of off-policy learners."
        ]
    return []
