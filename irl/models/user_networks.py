"""A torch module of the user's own: building it, storing it without pickle, and reading it back.

A file holds the module's `state_dict`, the name of its class and its arguments as JSON. The class
is never imported on the file's word: the user names it again. Torch is imported only when needed.
"""

import copy
import enum
import json
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from ...errors import OnlookerError, import_named
from ..settings import qualified_name

if TYPE_CHECKING:
    from torch import nn

_PREFIX = "network."


class _Search(enum.Enum):
    LOADED = "loaded"


# In place of a class: look among those that this process has already defined.
LOADED = _Search.LOADED


@contextmanager
def user_code(what: str) -> Iterator[None]:
    """Report an exception of the user's code as theirs, with the original as its cause."""
    try:
        yield
    except OnlookerError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise OnlookerError(
            f"{what} raised {type(error).__name__}: {cause}. Fix it, and run again."
        ) from error


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Torch draws from `seed` inside, and the caller's random numbers are left as they were."""
    import torch

    with torch.random.fork_rng([device] if device.startswith("cuda") else []):
        torch.default_generator.manual_seed(seed % 2**63)
        if device.startswith("cuda"):
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed % 2**63)
        yield


def check_network_settings(name: str, cls: Any, kwargs: Mapping[str, Any] | None) -> None:
    """Of a setting such as `policy_net`, and of its arguments, before any work."""
    if cls is not None:
        _check_class(cls)
        _as_json(cls, kwargs)
    elif kwargs:
        raise OnlookerError(
            f"{name}_kwargs has no effect without {name}. Set that too, or drop it."
        )


def build_network(
    cls: Any,
    observation_space: spaces.Space,
    action_space: spaces.Space,
    kwargs: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> "nn.Module":
    """`cls(observation_space, action_space, **kwargs)`, with its first weights from `seed`."""
    _check_class(cls)
    arguments = _as_json(cls, kwargs)
    keywords = "".join(f", {name}={value!r}" for name, value in arguments.items())
    with seeded(seed), user_code(f"{cls.__name__}(observation_space, action_space{keywords})"):
        return cls(observation_space, action_space, **arguments)


def network_contents(
    module: "nn.Module", kwargs: Mapping[str, Any] | None = None
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Copies of the module's tensors, and the header's `network` and `network_kwargs`.

    `kwargs` is None for a module that the user built without saying from which arguments.
    """
    arrays = {}
    for name, tensor in module.state_dict().items():
        try:
            arrays[_PREFIX + name] = tensor.detach().cpu().numpy().copy()
            if arrays[_PREFIX + name].dtype.kind not in "biuf":
                raise TypeError
        except (AttributeError, TypeError, RuntimeError, ValueError) as error:
            raise OnlookerError(
                f"{type(module).__name__} cannot be stored: {name} in its state_dict is no dense "
                "tensor of real numbers. Keep its state in float32 parameters and buffers."
            ) from error
    arguments = None if kwargs is None else _as_json(module, kwargs)
    return arrays, {"network": _name(type(module)), "network_kwargs": arguments}


def restore_network(
    arrays: Mapping[str, np.ndarray],
    header: Mapping[str, Any],
    observation_space: spaces.Space,
    action_space: spaces.Space,
    named: Any,
) -> "nn.Module":
    """The stored module, on the CPU and in eval mode.

    `named` is its class, `module:Class`, an instance, a function of no arguments that makes one,
    a list of these, or `LOADED`.
    """
    from torch import nn

    stored = header["network"]
    chosen = choose_network(stored, named)
    if isinstance(chosen, type):
        module = build_network(chosen, observation_space, action_space, header["network_kwargs"])
    else:
        with seeded(0), user_code(f"Making a network with {qualified_name(chosen)}"):
            module = copy_network(chosen) if isinstance(chosen, nn.Module) else chosen()
    if not isinstance(module, nn.Module):
        raise OnlookerError(f"{qualified_name(chosen)} made no torch.nn.Module. Name {stored}.")
    load_weights(module.cpu(), arrays, header)
    if _short(_name(type(module))) != _short(stored):
        logging.getLogger(__name__).warning(
            "The weights of %s were loaded into %s.", stored, _name(type(module))
        )
    return module.eval()


def check_restored(
    module: "nn.Module",
    header: Mapping[str, Any],
    expected: np.ndarray,
    outputs: Callable[["nn.Module"], np.ndarray],
) -> None:
    """Refuse a module whose `outputs` on the stored inputs are not those of the stored one."""
    refusal = OnlookerError(
        f"With the stored weights, {type(module).__name__} does not act as {header['network']} did "
        "when it was stored. Name the class as it was then, or pass an instance built with the "
        "same arguments."
    )
    try:
        found = outputs(module)
    except OnlookerError as error:
        raise refusal from error
    if not same_outputs(expected, found):
        raise refusal


def load_weights(
    module: "nn.Module", arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]
) -> None:
    """Those that `network_contents` gave."""
    import torch

    own = {k.removeprefix(_PREFIX): a for k, a in arrays.items() if k.startswith(_PREFIX)}
    stored, name = header["network"], type(module).__name__
    if header["network_kwargs"] is None and _short(stored) == name:
        # An argument that we were never told of may have set the layers' sizes.
        for key, tensor in module.state_dict(keep_vars=True).items():
            if key in own and not torch.nn.parameter.is_lazy(tensor):
                tensor.data = tensor.new_empty(own[key].shape)
    try:
        module.load_state_dict({key: torch.tensor(array) for key, array in own.items()})
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip().rstrip(". ")
        raise OnlookerError(
            f"The stored weights of {stored} do not fit {name} ({cause}). Name the class as it "
            "was in training, or pass an instance built with the same arguments."
        ) from error


def copy_network(module: "nn.Module") -> "nn.Module":
    """On the CPU, and in eval mode."""
    from torch import Tensor

    # A tensor that the last forward pass left behind, as weight_norm's, refuses to be copied.
    held = [value for each in module.modules() for value in vars(each).values()]
    memo = {id(t): t.detach().clone() for t in held if isinstance(t, Tensor) and not t.is_leaf}
    with user_code(f"Copying {type(module).__name__}"):
        return copy.deepcopy(module, memo).cpu().eval()


def is_module(thing: Any) -> bool:
    return "torch" in sys.modules and isinstance(thing, sys.modules["torch"].nn.Module)


def device_of(module: "nn.Module") -> str:
    return next((str(each.device) for each in chain(module.parameters(), module.buffers())), "cpu")


@contextmanager
def evaluating(module: "nn.Module") -> Iterator[None]:
    """Without dropout or gradients. The user may go on training the module afterwards."""
    import torch

    training = [each for each in module.modules() if each.training]
    if training:
        module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for each in training:
            each.training = True


def check_round_trip(
    module: "nn.Module",
    kwargs: Mapping[str, Any] | None,
    observation_space: spaces.Space,
    action_space: spaces.Space,
    outputs: Callable[["nn.Module"], np.ndarray],
) -> None:
    """Refuse a module unless its class, `kwargs` and `state_dict` rebuild it.

    `outputs` runs a module, in eval mode, on some fixed inputs.
    """
    import torch

    network_contents(module, kwargs)
    module = copy_network(module)
    with seeded(0), torch.no_grad():  # a last layer that starts at zero would hide all before it
        for each in module.parameters():
            if each.ndim > 1 and each.requires_grad:
                each.add_(torch.randn_like(each), alpha=0.1 / each[0].numel() ** 0.5)
    arrays, header = network_contents(module, kwargs)
    # From another seed than the training's, so that what the state_dict lacks comes out anew.
    rebuilt = build_network(type(module), observation_space, action_space, kwargs, 2**31 - 1)
    load_weights(rebuilt, arrays, header)
    if not same_outputs(outputs(module), outputs(rebuilt.eval())):
        raise OnlookerError(
            f"{header['network']} cannot be stored: rebuilt from its arguments and its "
            "state_dict, it gives other outputs. Register every tensor as a parameter or buffer, "
            "keep layers in an nn.ModuleList, and draw no random numbers in eval mode."
        )


def warn_unless_rebuilt(check: Callable[[], None]) -> None:
    """For a module that may be trained already, and so must be stored whatever `check` finds."""
    try:
        check()
    except OnlookerError as error:
        logging.getLogger(__name__).warning(
            "Its class alone will not load this network. Give its constructor's arguments as "
            "kwargs=, or pass an instance as network= when you load it. %s",
            error,
        )


def same_outputs(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Up to the rounding of another machine or device."""
    if ours.shape != theirs.shape:
        return False
    size = np.abs(ours[np.isfinite(ours)]).max(initial=0)
    return np.allclose(ours, theirs, rtol=0, atol=1e-3 * size, equal_nan=True)


def choose_network(stored: str, named: Any) -> Any:
    given = named if isinstance(named, list | tuple) else [] if named is None else [named]
    given = [import_named(each) if isinstance(each, str) else each for each in given]
    own = [each for each in given if each is not LOADED]
    if len(given) == len(own) == 1:
        return own[0]
    known = own + (_defined_modules() if len(own) < len(given) else [])
    matches = [each for each in known if _name(each) == stored]
    matches += [each for each in own if _short(_name(each)) == _short(stored)]
    if not matches:
        raise OnlookerError(
            f"This holds the weights of your own network, {stored}, and Onlooker imports no code "
            f"that a file names. Name the class again: --network {stored}, or in Python "
            f"network={_short(stored)}."
        )
    return matches[0]


def _check_class(cls: Any) -> None:
    from torch import nn

    if not (isinstance(cls, type) and issubclass(cls, nn.Module)):
        raise OnlookerError(
            f"A network is given as a subclass of torch.nn.Module, and {qualified_name(cls)} is "
            f"{'not one' if isinstance(cls, type) else 'no class'}. Pass the class itself, and "
            "its arguments as a table of keywords."
        )


def _defined_modules() -> list[type]:
    """The subclasses of nn.Module. Of two with the same parent, the newer comes first."""
    from torch import nn

    found: list[type] = [nn.Module]
    for cls in found:
        found += reversed(cls.__subclasses__())
    return found


def _name(network: Any) -> str:
    # A worker process runs the user's script under another name.
    return qualified_name(network).replace("__mp_main__:", "__main__:")


def _short(name: str) -> str:
    return name.rpartition(":")[2].rpartition(".")[2]


def _as_json(network: Any, kwargs: Mapping[str, Any] | None) -> dict[str, Any]:
    """The arguments as a file gives them back, so that training sees what loading will."""
    try:
        return json.loads(json.dumps(dict(kwargs or {}), default=np.generic.item))
    except (TypeError, ValueError) as error:
        raise OnlookerError(
            f"{qualified_name(network)} cannot be stored with the arguments {kwargs}. Use only "
            "numbers, text, lists and dicts, and turn them into objects in its constructor."
        ) from error
