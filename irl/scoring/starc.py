"""The STARC distance between two tabular rewards (Skalse et al., 2024).

Each reward is replaced by E[R + γ V(s') − V(s)], with V its value under the uniform policy, which
removes any potential shaping. Both are scaled to length 1, and the distance is Euclidean.
"""

import numpy as np

from ..models.soft_mdp import SoftMDP


def starc_distance(
    first: np.ndarray, second: np.ndarray, dynamics: np.ndarray, gamma: float
) -> float:
    """Of (states, actions) tables: 0 if they rank all policies alike, 2 if in opposite order."""
    mdp = SoftMDP(dynamics, gamma, alpha=0)
    return float(np.linalg.norm(_standardized(first, mdp) - _standardized(second, mdp)))


def _standardized(rewards: np.ndarray, mdp: SoftMDP) -> np.ndarray:
    advantages = mdp.action_values(rewards, mdp.uniform) - mdp.values(rewards, mdp.uniform)[:, None]
    length = np.linalg.norm(advantages)
    # Of a reward that prefers no policy only rounding errors remain, which must not be magnified.
    return advantages / length if length > 1e-9 * np.linalg.norm(rewards) else 0 * advantages
