"""What `sqil` and `gail` work out from rollouts, with no reward."""

from dataclasses import dataclass, replace

import numpy as np
from quick import quick_method
from toys import SLOPE

import onlooker
from onlooker.irl.methods.from_expert import gail, sqil
from onlooker.irl.methods.from_expert.resemblance import Resemblance


def test_sqil_keeps_the_policy_that_was_most_like_the_expert(climbing_demos, tmp_path, monkeypatch):
    shown, scores = [], iter([0.2, 0.9, 0.4])

    def scripted(self, policy):
        shown.append(policy.network.parameters.copy())
        return next(scores), 7

    monkeypatch.setattr(sqil.Resemblance, "__call__", scripted)
    settings = quick_method("sqil") | {"steps": 1536}
    found = onlooker.recover(
        climbing_demos[SLOPE], tmp_path, method="sqil", task=SLOPE, settings=settings
    )
    assert not np.array_equal(shown[1], shown[2])
    np.testing.assert_array_equal(onlooker.load_policy(tmp_path).network.parameters, shown[1])
    assert found["simulator_steps"] == 1536 + 3 * 7


def test_the_expert_resembles_itself_and_its_actions_are_inferred(climbing_demos, tmp_path):
    last = onlooker.load_demos(climbing_demos[SLOPE]).by_stage()[-1]
    first, final = climbing_demos[SLOPE] / "stages" / "000000", climbing_demos[SLOPE]
    found = {}

    class Probe:
        needs, makes_reward = onlooker.Needs(simulator=True), False

        def fit(self, demos, runtime, simulator):
            resemblance = Resemblance(last, simulator)
            found["scores"] = [resemblance(onlooker.load_policy(x))[0] for x in (first, final)]
            states = replace(last, actions=last.actions[:, :0], rewards=None)
            found["actions"] = gail.with_inferred_actions(
                states, simulator, runtime, 2, 1024
            ).actions
            return onlooker.Recovery(clone=onlooker.load_policy(final))

    onlooker.recover(last, tmp_path, method=dataclass(Probe)(), task=SLOPE)
    assert found["scores"][1] > found["scores"][0] + 0.3
    errors = found["actions"].clip(-1, 1) - last.transitions().actions
    assert np.median(np.abs(errors)) < 0.1
