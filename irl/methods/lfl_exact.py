"""Learning from a Learner (Jacq et al., 2019) where the policies and the dynamics are known.

    T_k(s, a) = α ln π_{k+1}(a|s) + αγ E_{s'} KL(π_k(·|s') ‖ π_{k+1}(·|s'))

is the reward up to a potential, so it has the same optimal policy.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..models.soft_mdp import SoftMDP


def exact_reward(mdp: SoftMDP, log_policies: Sequence[np.ndarray]) -> np.ndarray:
    """The mean T_k of consecutive policies, which minimises Σ_k ‖r + f_k − γ P f_k − T_k‖²."""
    targets = []
    for before, after in pairwise(log_policies):
        divergence = (np.exp(before) * (before - after)).sum(axis=1)
        targets.append(mdp.alpha * (after + mdp.gamma * mdp.dynamics @ divergence))
    return np.mean(targets, axis=0)
