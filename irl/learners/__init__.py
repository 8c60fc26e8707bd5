"""Reinforcement-learning algorithms, one file each."""

from typing import Any

from ...errors import import_named
from ..settings import Entry, look_up

LEARNERS = {
    "ppo": Entry("ppo:PPO", "proximal policy optimisation, Gaussian or categorical"),
    "trgppo": Entry("trgppo:TRGPPO", "PPO with each sample's clip range from a KL trust region"),
    "recurrent-ppo": Entry("recurrent_ppo:RecurrentPPO", "PPO with an LSTM, for a task's past"),
    "pg": Entry("pg:PG", "plain policy gradient, with no critic"),
    "a2c": Entry("sb3_on_policy:A2C", "advantage actor-critic, from Stable-Baselines3"),
    "trpo": Entry("sb3_on_policy:TRPO", "trust-region steps, from sb3-contrib"),
    "off-policy-ac": Entry("replay_actor_critic:OffPolicyAC", "an actor and Q, from replay"),
    "replay-a2c": Entry("replay_actor_critic:ReplayA2C", "an actor and V, from replay"),
    "dqn": Entry("sb3_off_policy:DQN", "deep Q-learning, from Stable-Baselines3"),
    "double-dqn": Entry("double_dqn:DoubleDQN", "double Q-learning with a critic penalty"),
    "ddpg": Entry("ddpg:DDPG", "deterministic policy gradient; Gumbel-softmax if discrete"),
    "joint-ddpg": Entry("joint_ddpg:JointDDPG", "DDPG with one trunk for actor and critic"),
    "recurrent-ddpg": Entry("recurrent_ddpg:RecurrentDDPG", "DDPG with a memory"),
    "sac": Entry("sb3_off_policy:SAC", "soft actor-critic, from Stable-Baselines3"),
    "td3": Entry("sb3_off_policy:TD3", "twin delayed DDPG, from Stable-Baselines3"),
    "spi": Entry("spi:SPI", "exact soft policy improvement, on onlooker/Grid-v0"),
}


def find_learner(learner: Any) -> tuple[str, Any]:
    """The name and the settings of one of ours, the user's own, or an outside algorithm."""
    from ..interop.sb3_live import is_sb3_model
    from .outside import SB3, is_algorithm

    named = import_named(learner) if isinstance(learner, str) and ":" in learner else learner
    if is_algorithm(named) or is_sb3_model(named):
        learner = SB3(named)
    return look_up("learner", learner, LEARNERS, __name__, ["start"])
