"""Torch's meta device in place of a GPU. Its tensors have shapes and no values."""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

READ_BACK = 0.25  # every number that is fetched from the device


class _LikeAGPU(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        tensors = [x for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor)]
        name = getattr(function, "__name__", "")
        if any(each.is_meta for each in tensors):
            if name == "cpu":
                return torch.full(tensors[0].shape, READ_BACK).to(tensors[0].dtype)
            if name in ("item", "__float__", "__bool__"):
                return True if name == "__bool__" else READ_BACK
            # The meta device alone lets some operations mix it with the CPU.
            mixed = any(each.is_cpu and each.ndim for each in tensors)
            assert not mixed or name in ("copy_", "_has_compatible_shallow_copy_type"), name
        return function(*arguments, **options or {})


@contextmanager
def meta_device():
    """Within this, mixing meta and CPU tensors fails, and reading a meta tensor back works."""
    with _LikeAGPU():
        yield
