"""Watch an agent while it learns, recover its reward, and train a new agent on it."""

from importlib import import_module
from typing import Any

# Imported on first use, because the command line imports this module before it answers --help.
_EXPORTS = {
    "Demos": "demos.demos:Demos",
    "Needs": "irl.methods.base:Needs",
    "OnlookerError": "errors:OnlookerError",
    "Policy": "irl.models.policy:Policy",
    "RecordingCallback": "irl.recording.callback:RecordingCallback",
    "RecordingWrapper": "irl.recording.wrapper:RecordingWrapper",
    "Recovery": "irl.methods.base:Recovery",
    "Reward": "irl.models.reward:Reward",
    "RewardWrapper": "irl.wrappers.single:RewardWrapper",
    "VecRewardWrapper": "irl.wrappers.vectorized:VecRewardWrapper",
    "evaluate": "irl.pipeline:evaluate",
    "export": "irl.exchange:export",
    "import_demos": "irl.exchange:import_demos",
    "inspect": "irl.loading:inspect",
    "linear_reward": "irl.models.linear_reward:linear_reward",
    "list": "irl.catalog:list_names",
    "load_demos": "irl.loading:load_demos",
    "load_policy": "irl.loading:load_policy",
    "load_reward": "irl.loading:load_reward",
    "offline": "irl.offline.command:offline",
    "record": "irl.pipeline:record",
    "recover": "irl.pipeline:recover",
    "report": "irl.reports.report:report",
    "run": "irl.study.commands:run",
    "study": "irl.study.commands:study",
    "train": "irl.pipeline:train",
}
# `from onlooker import *` must not hide the built-in list.
__all__ = [name for name in _EXPORTS if name != "list"]


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, attribute = _EXPORTS[name].split(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def __dir__() -> list[str]:
    return sorted(_EXPORTS)
