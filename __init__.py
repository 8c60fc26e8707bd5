"""Watch an agent while it learns, recover its reward, and train a new agent on it."""

import builtins
from importlib import import_module
from typing import TYPE_CHECKING, Any

# For editors and type checkers, which do not run `__getattr__`.
if TYPE_CHECKING:
    from .demos.demos import Demos
    from .errors import OnlookerError
    from .irl.analysis import compare, explain
    from .irl.catalog import list_names
    from .irl.checking import check
    from .irl.envs.rollout import Rollout, Runner
    from .irl.envs.task import Task
    from .irl.estimation import estimate
    from .irl.evaluation import evaluate
    from .irl.exchange import export, import_demos
    from .irl.inspection import inspect
    from .irl.learners.base import Agent, Learner
    from .irl.learners.outside import SB3
    from .irl.loading import load_demos, load_policy, load_reward
    from .irl.methods.base import Needs, Recovery, Simulator
    from .irl.models.linear_reward import linear_reward
    from .irl.models.policy import Policy
    from .irl.models.reward import Reward
    from .irl.models.torch_policy import TorchPolicy
    from .irl.models.torch_reward import TorchReward
    from .irl.offline.command import offline
    from .irl.pipeline import record, train
    from .irl.recording.callback import RecordingCallback
    from .irl.recording.wrapper import RecordingWrapper
    from .irl.recovery import recover
    from .irl.reports.report import report
    from .irl.runtime import Runtime
    from .irl.study.commands import run, study
    from .irl.wrappers.single import RewardWrapper
    from .irl.wrappers.vectorized import VecRewardWrapper

    list = list_names
    __version__: str

# Imported on first use, because the command line imports this module before it answers --help.
_EXPORTS = {
    "Agent": "irl.learners.base:Agent",
    "Demos": "demos.demos:Demos",
    "Learner": "irl.learners.base:Learner",
    "Needs": "irl.methods.base:Needs",
    "OnlookerError": "errors:OnlookerError",
    "Policy": "irl.models.policy:Policy",
    "RecordingCallback": "irl.recording.callback:RecordingCallback",
    "RecordingWrapper": "irl.recording.wrapper:RecordingWrapper",
    "Recovery": "irl.methods.base:Recovery",
    "Reward": "irl.models.reward:Reward",
    "RewardWrapper": "irl.wrappers.single:RewardWrapper",
    "Rollout": "irl.envs.rollout:Rollout",
    "Runner": "irl.envs.rollout:Runner",
    "Runtime": "irl.runtime:Runtime",
    "SB3": "irl.learners.outside:SB3",
    "Simulator": "irl.methods.base:Simulator",
    "Task": "irl.envs.task:Task",
    "TorchPolicy": "irl.models.torch_policy:TorchPolicy",
    "TorchReward": "irl.models.torch_reward:TorchReward",
    "VecRewardWrapper": "irl.wrappers.vectorized:VecRewardWrapper",
    "check": "irl.checking:check",
    "compare": "irl.analysis:compare",
    "estimate": "irl.estimation:estimate",
    "evaluate": "irl.evaluation:evaluate",
    "explain": "irl.analysis:explain",
    "export": "irl.exchange:export",
    "import_demos": "irl.exchange:import_demos",
    "inspect": "irl.inspection:inspect",
    "linear_reward": "irl.models.linear_reward:linear_reward",
    "list": "irl.catalog:list_names",
    "load_demos": "irl.loading:load_demos",
    "load_policy": "irl.loading:load_policy",
    "load_reward": "irl.loading:load_reward",
    "offline": "irl.offline.command:offline",
    "record": "irl.pipeline:record",
    "recover": "irl.recovery:recover",
    "report": "irl.reports.report:report",
    "run": "irl.study.commands:run",
    "study": "irl.study.commands:study",
    "train": "irl.pipeline:train",
}
# Without `list`, so that `from onlooker import *` does not hide the built-in one.
__all__ = [
    "SB3",
    "Agent",
    "Demos",
    "Learner",
    "Needs",
    "OnlookerError",
    "Policy",
    "RecordingCallback",
    "RecordingWrapper",
    "Recovery",
    "Reward",
    "RewardWrapper",
    "Rollout",
    "Runner",
    "Runtime",
    "Simulator",
    "Task",
    "TorchPolicy",
    "TorchReward",
    "VecRewardWrapper",
    "check",
    "compare",
    "estimate",
    "evaluate",
    "explain",
    "export",
    "import_demos",
    "inspect",
    "linear_reward",
    "load_demos",
    "load_policy",
    "load_reward",
    "offline",
    "record",
    "recover",
    "report",
    "run",
    "study",
    "train",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _EXPORTS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module, attribute = _EXPORTS[name].split(":")
        return getattr(import_module(f"{__name__}.{module}"), attribute)


def __dir__() -> builtins.list[str]:
    return sorted(_EXPORTS)
