"""All that a library's model has learned and counted, as arrays, without pickle."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ..models.sb3_blueprint import is_jax, jax_arrays, restore_jax

Arrays = dict[str, np.ndarray]

# They belong to one call of `learn`.
_TRANSIENT = ("start_time", "_total_timesteps", "_num_timesteps_at_start", "seed")


def model_state(model: Any) -> Arrays:
    state: Arrays = {}
    for owner, holder in _holders(model):
        for name, value in vars(holder).items():
            if isinstance(value, torch.Tensor | int | float | np.number) and name not in _TRANSIENT:
                state[f"{owner}/{name}"] = _array(value)
    for owner, saved in model.get_parameters().items():
        if "param_groups" in saved:
            saved = {f"{i}/{k}": v for i, each in saved["state"].items() for k, v in each.items()}
        state |= {f"torch/{owner}/{k}": _array(v) for k, v in saved.items() if v is not None}
    for owner, holder in _jax_holders(model):
        state |= {f"{owner}/{name}": array for name, array in jax_arrays(holder).items()}
    for name, moments in _moments(model):
        state |= {f"{name}/{key}": np.asarray(value) for key, value in vars(moments).items()}
    if (buffer := getattr(model, "replay_buffer", None)) is not None:
        state |= {name: column[: buffer.size()] for name, column in _columns(buffer)}
    return state


def restore_model(model: Any, state: Arrays) -> None:
    for owner, holder in _holders(model):
        for name, array in _under(owner, state).items():
            if isinstance(current := getattr(holder, name, None), torch.Tensor):
                current.data = torch.tensor(array, device=current.device)
            else:
                setattr(holder, name, array.item())
    parameters = model.get_parameters()
    for owner, saved in parameters.items():
        for key, array in _under(f"torch/{owner}", state).items():
            index, _, name = key.rpartition("/")
            table = saved["state"].setdefault(int(index), {}) if index else saved
            table[name] = torch.tensor(array)
    model.set_parameters(parameters)
    for owner, holder in _jax_holders(model):
        restore_jax(holder, _under(owner, state))
    for name, moments in _moments(model):
        vars(moments).update({key: array[()] for key, array in _under(name, state).items()})
    if (buffer := getattr(model, "replay_buffer", None)) is not None:
        for name, column in _columns(buffer):
            column[: buffer.size()] = state[name]
        # New episodes begin now, and no n-step return may run on into them.
        last = buffer.pos - 1
        buffer.timeouts[last][buffer.dones[last] == 0], buffer.dones[last] = 1, 1


def _holders(model: Any) -> list[tuple[str, Any]]:
    buffer = getattr(model, "replay_buffer", None)
    return [("model", model), *([] if buffer is None else [("buffer", buffer)])]


def _jax_holders(model: Any) -> list[tuple[str, Any]]:
    return [("jax.model", model), ("jax.policy", model.policy)] if is_jax(model) else []


def _moments(model: Any) -> Iterator[tuple[str, Any]]:
    """VecNormalize's running statistics."""
    if (normalizer := model.get_vec_normalize_env()) is not None:
        yield "returns", normalizer.ret_rms
        found = vars(normalizer).get("obs_rms", {})
        for key, moments in (found if isinstance(found, dict) else {"": found}).items():
            yield f"observations.{key}", moments


def _columns(buffer: Any) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in vars(buffer).items():
        for key, column in (value if isinstance(value, dict) else {"": value}).items():
            if isinstance(column, np.ndarray) and column.shape[:1] == (buffer.buffer_size,):
                yield f"replay/{name}.{key}", column


def _under(prefix: str, state: Arrays) -> Arrays:
    start = f"{prefix}/"
    return {key.removeprefix(start): array for key, array in state.items() if key.startswith(start)}


def _array(value: Any) -> np.ndarray:
    return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
