"""Torch modules in an ONNX graph: traced by torch, and then checked against themselves."""

import copy
import io
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from ...demos.spaces import Choices, action_shape, width
from ...errors import OnlookerError, require
from ..models.sb3_blueprint import is_jax
from ..models.sb3_inputs import parts_of
from ..models.sb3_policy import SB3Policy
from ..models.user_networks import same_outputs
from .onnx_graph import OPSET, Graph

# A trace keeps the branches and the sizes that it saw, so it is checked on other steps.
TRACED_ROWS, CHECKED_ROWS = 3, (1, 37)


def traced(
    graph: Graph, name: str, module: nn.Module, inputs: Sequence[str], example: Sequence[np.ndarray]
) -> str:
    """The output of `module`, which is called `name`, for these values of the graph."""
    names = [f"input_{index}" for index in range(len(inputs))]
    buffer, modes = io.BytesIO(), {each: each.training for each in module.modules()}
    try:
        # Only where it must: a module that keeps a computed tensor, as gSDE does, has no copy.
        if not all(each.is_cpu for each in module.state_dict().values()):
            module = copy.deepcopy(module).cpu()
        with warnings.catch_warnings(action="ignore"), torch.no_grad(), _free_len(module):
            torch.onnx.export(
                module.eval(),
                tuple(torch.tensor(each, dtype=torch.float32) for each in example),
                buffer,  # type: ignore[arg-type]
                input_names=names,
                output_names=["output"],
                dynamic_axes={each: {0: "N"} for each in names},
                opset_version=OPSET,
                dynamo=False,  # the other exporter needs a further package
            )
    except Exception as error:
        cause = str(error).partition("\n")[0][:200].rstrip(". ")
        raise OnlookerError(
            f"Torch cannot export {name} to ONNX ({cause}). Use only operations that ONNX has, or "
            "load it with onlooker."
        ) from error
    finally:
        for each, was_training in modes.items():
            each.training = was_training
    return graph.inline(buffer.getvalue(), dict(zip(names, inputs, strict=True)), "output")


@contextmanager
def _free_len(module: nn.Module) -> Iterator[None]:
    """Let `len(batch)` in a forward mean `batch.shape[0]`, which a trace does not fix."""
    sources = {sys.modules.get(type(each).__module__) for each in module.modules()}
    scopes = [vars(each) for each in sources if each and not each.__name__.startswith("torch.")]
    scopes = [scope for scope in scopes if "len" not in scope]
    for scope in scopes:
        scope["len"] = lambda each: each.shape[0] if isinstance(each, Tensor) else each.__len__()
    try:
        yield
    finally:
        for scope in scopes:
            del scope["len"]


def check_export(
    content: bytes,
    name: str,
    examples: Callable[[int], Mapping[str, np.ndarray]],
    expected: Callable[..., np.ndarray],
) -> None:
    """Refuse a model that does not compute `expected` of `examples(rows)`."""
    evaluator = require("onnx.reference", "onnx").ReferenceEvaluator(content)
    for rows in CHECKED_ROWS:
        inputs = examples(rows)
        wanted = expected(*inputs.values())
        try:
            with np.errstate(all="ignore"):
                found = evaluator.run(None, dict(inputs))[0]
        except Exception:  # such as a shape that the trace fixed
            found = np.zeros(0)
        if not same_outputs(wanted, np.asarray(found)):
            raise OnlookerError(
                f"{name} cannot be exported: its ONNX trace gives other outputs than it does. In "
                "forward, use torch.where in place of `if` on values, and no NumPy or .item()."
            )


class LibraryActions(nn.Module):
    """From raw rows to the flat actions of an `SB3Policy`."""

    def __init__(self, policy: SB3Policy) -> None:
        super().__init__()
        module, self.inputs, self.space = policy.module, policy.inputs, policy.action_space
        has_memory = self.inputs.frames > 1 or hasattr(module, "lstm_actor")
        if has_memory or is_jax(module) or not isinstance(module, nn.Module):
            raise OnlookerError(
                "A policy with a memory, stacked frames or its own `predict`, or one of SBX, has "
                "no ONNX form. Open it with onlooker.load_policy."
            )
        self.module: Any = module

    def forward(self, rows: Tensor) -> Tensor:
        rows = rows[:, torch.tensor(self.inputs.columns)]
        if normalizer := self.inputs.normalizer:
            adapts = True if normalizer.adapts is None else normalizer.adapts
            limit = _floats(np.where(adapts, normalizer.limit, np.full(rows.shape[1], np.inf)))
            rows = (rows - _floats(normalizer.mean)) * _floats(normalizer.scale)
            rows = rows.clamp(-limit, limit)
        parts = parts_of(self.inputs.space)
        pieces = rows.split([width(leaf) for leaf in parts.values()], dim=1)
        obs = dict(zip(parts, map(_unflattened, parts.values(), pieces), strict=True))
        actions = self.module._predict(obs.get(None, obs), deterministic=True)
        if choices := Choices.of(self.space):
            actions = actions.long().reshape(-1, len(choices.first)) + torch.tensor(choices.first)
            return actions.reshape(-1, *action_shape(self.space))
        if self.module.squash_output:
            low, high = map(_floats, (self.module.action_space.low, self.module.action_space.high))
            actions = low + (actions + 1) / 2 * (high - low)
        assert isinstance(self.space, spaces.Box)
        return actions.clamp(_floats(self.space.low), _floats(self.space.high))


def _unflattened(space: spaces.Space, rows: Tensor) -> Tensor:
    if choices := Choices.of_observations(space):
        rows = torch.stack([rows[:, each].argmax(dim=1) for each in choices.columns], dim=1)
    return rows.reshape(-1, *space.shape or ())


def _floats(values: np.ndarray) -> Tensor:
    return torch.tensor(values.ravel(), dtype=torch.float32)
