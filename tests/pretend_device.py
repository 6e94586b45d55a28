"""A second torch device that needs no hardware. Run this file with a command's arguments to have it at hand.

Its tensors keep their values on the CPU, but are as strict as CUDA's: they do not mix with the CPU's, and NumPy
cannot see them. It shows that code is neutral about its device, and nothing about speed or about CUDA's rounding.
"""

import sys
from collections import Counter

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from hndf_med.cli import main

_setup_privateuseone_for_python_backend("pretend")
DEVICE, ATEN, CALLS = torch.device("pretend:0"), torch.ops.aten, Counter()
MAY_MIX = (ATEN.copy_, ATEN.index, ATEN.index_put_, ATEN._index_put_impl_)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)
        tensor.values_ = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        CALLS[operation.overloadpacket.__name__] += 1
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        if operation.overloadpacket not in MAY_MIX and any(type(each) is not cls and each.ndim for each in tensors):
            raise RuntimeError(f"{operation} got tensors on two devices")
        known = {id(each.values_ if type(each) is cls else each): each for each in tensors}
        args, kwargs = tree_map_only(cls, lambda each: each.values_, (args, kwargs or {}))
        leaves = (kwargs.get("device") or DEVICE).type == "cpu"
        result = operation(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
        return result if leaves else tree_map_only(torch.Tensor, lambda each: known.get(id(each), cls(each)), result)


def factory(operation):
    return lambda *args, **kwargs: Remote(operation(*args, **kwargs | {"device": "cpu"}))


def copy(source, target, non_blocking=False):
    getattr(target, "values_", target).copy_(getattr(source, "values_", source))
    return target


library = torch.library.Library("aten", "IMPL")
library.impl("_copy_from", copy, "PrivateUse1")
for made in (ATEN.empty.memory_format, ATEN.empty_strided.default, ATEN.eye.default, ATEN.linspace.default):
    library.impl(made, factory(made), "PrivateUse1")

torch.autograd.set_multithreading_enabled(False)

if __name__ == "__main__":
    status = main()
    print(*CALLS)
    sys.exit(status)
