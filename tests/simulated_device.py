"""A second device for machines without a GPU. It computes on the CPU, and refuses what CUDA would refuse.

Its tensors claim to be on `meta`, the one other device that every build of torch can name, and hold their
values in a CPU tensor. It shows mixed devices, waits for the device, and what a CUDA graph would replay. It
cannot show CUDA's own kernels, rounding, streams or NCCL: tests marked `gpu` do.
"""

import threading
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from typing import ClassVar
from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
NAME = "meta"  # like "cuda", it means the current device: number 1 in the main thread, and 0 in any other
DEVICE, CPU = torch.device(NAME, 1), torch.device("cpu")
# The host must know a value to go on.
WAITS = {
    *("_local_scalar_dense", "is_nonzero", "equal", "allclose", "nonzero", "masked_select", "bincount"),
    *("_unique2", "unique_dim", "unique_consecutive", "_linalg_check_errors", "_linalg_eigh", "_linalg_svd"),
}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
FLOAT_ONLY = {"mm", "bmm", "mv", "dot", "addmm", "baddbmm"}
_graphs = []  # the one that is being captured


class DeviceTensor(Tensor):
    is_meta = False
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values, device=DEVICE):
        tensor = Tensor._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype, device=device
        )
        tensor.on_host = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        Tensor.data.__set__(self, other)
        self.on_host = other.on_host

    def __repr__(self):
        return f"DeviceTensor({self.on_host})"

    def __format__(self, spec):
        return format(self.detach().cpu(), spec)

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("a tensor on the device cannot become a NumPy array: call .cpu() first")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.detach().cpu().tolist()

    # torch would make empty `meta` tensors of the lists that these three are given.

    def new_tensor(self, data, dtype=None, device=None):
        return torch.tensor(data, dtype=dtype or self.dtype, device=device or self.device)

    def __getitem__(self, index):
        return super().__getitem__(_with_tensors(index))

    def __setitem__(self, index, values):
        super().__setitem__(_with_tensors(index), values)


def _with_tensors(index):
    if isinstance(index, tuple):
        return tuple(_with_tensors(list(part) if isinstance(part, tuple) else part) for part in index)
    if isinstance(index, list | range) or hasattr(index, "__array_interface__"):
        return (
            torch.tensor(index, dtype=None if len(index) else torch.long)
            if hasattr(index, "__len__")
            else index
        )
    return index


def _mapped(function, value):
    if isinstance(value, list | tuple):
        return type(value)([_mapped(function, each) for each in value])
    return function(value) if isinstance(value, Tensor) else value


def _forbid_in_capture(what):
    if _graphs:
        raise RuntimeError(f"a graph cannot be captured: {what}")


@cache
def _traits(operation):
    name = operation.overloadpacket.__name__
    takes_host_scalars = torch.Tag.pointwise in operation.tags or name.strip("_") in ("fill", "masked_fill")
    return name, takes_host_scalars or name in INDEXING, torch.Tag.inplace_view in operation.tags


def _check(operation, args, on_device, on_host):
    name, takes_host_scalars, _ = _traits(operation)
    if name in INDEXING and isinstance(args[0], DeviceTensor):
        indices = [index for index in args[1] if index is not None]
        if any(index.dtype == torch.bool or index.is_cpu for index in indices):
            _forbid_in_capture(f"{name} has a mask, or indices on the host")
        on_host = [tensor for tensor in on_host if not any(tensor is index for index in indices)]
    if name == "copy_" and on_host:
        return _forbid_in_capture("it copies between the host and the device")
    writes_host = operation._schema.is_mutable and any(args[0] is tensor for tensor in on_host)
    if writes_host or any(tensor.ndim or not takes_host_scalars for tensor in on_host):
        raise RuntimeError(f"{operation} got tensors on two devices, {on_device[0].device} and cpu")
    if len({tensor.device for tensor in on_device}) > 1 and name != "copy_":
        raise RuntimeError(f"{operation} got tensors on two devices, {NAME}:0 and {NAME}:1")
    if name in FLOAT_ONLY and not on_device[0].is_floating_point():
        raise RuntimeError(f"CUDA has no {name} for {on_device[0].dtype}")
    if name in WAITS:
        _forbid_in_capture(f"{name} waits for the device")
    return None


def _run(operation, args, kwargs):
    on_device, on_host = [], []

    def unwrap(tensor):
        if tensor.is_meta:
            raise RuntimeError(f"{operation} got a tensor that was made behind the simulated device's back")
        (on_device if isinstance(tensor, DeviceTensor) else on_host).append(tensor)
        return getattr(tensor, "on_host", tensor)

    plain, options = _mapped(unwrap, args), {key: _mapped(unwrap, value) for key, value in kwargs.items()}
    device = kwargs.get("device") or (on_device[0].device if on_device else CPU)
    if not on_device and device == CPU:
        return operation(*args, **kwargs)
    if device.type == NAME and device.index is None:
        device = torch.device(NAME, int(threading.current_thread() is threading.main_thread()))
    if on_device:
        _check(operation, args, on_device, on_host)
    if operation is aten._to_copy.default and (on_host or device == CPU):
        _forbid_in_capture("it copies between the host and the device")
    if kwargs.get("generator") is not None and kwargs["generator"]._cdata not in _Generator.on_device:
        raise RuntimeError(f"{operation} on {device} got a generator of the CPU")
    options |= {"device": CPU} if "device" in options else {}
    result = operation(*plain, **options)
    if _graphs:
        _graphs[0].append((operation, plain, options, result))
    if _traits(operation)[2]:  # it changed the shape
        Tensor.data.__set__(args[0], DeviceTensor(args[0].on_host, device))
    if operation._schema.is_mutable:
        given = {id(getattr(tensor, "on_host", tensor)): tensor for tensor in (*on_device, *on_host)}
        return _mapped(
            lambda values: given.get(id(values)) if id(values) in given else DeviceTensor(values, device),
            result,
        )
    return result if device == CPU else _mapped(lambda values: DeviceTensor(values, device), result)


class _Mode(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # the guard against torch.compile costs more than the operation


class _Generator(torch.Generator):
    on_device: ClassVar = {}  # by address, because an operation is handed another Python object

    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self._device = torch.device(device)
        if self._device != CPU:
            self.on_device[self._cdata] = self

    @property
    def device(self):
        return self._device


def _through_host(make):
    @wraps(make)
    def made(data, dtype=None, device=None, requires_grad=False):
        device = data.device if device is None and isinstance(data, Tensor) else device
        tensor = make(data, dtype=dtype).to(device or CPU)
        return tensor.requires_grad_() if requires_grad else tensor

    return made


@contextmanager
def simulated_device():
    """Gives the device's name. Threads that start inside have the device too."""
    run = threading.Thread.run

    def run_with_device(thread):
        with _Mode():
            run(thread)

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(threading.Thread, "run", run_with_device))
        stack.enter_context(mock.patch.object(torch, "Generator", _Generator))
        stack.enter_context(mock.patch("torch.optim.adam._device_dtype_check_for_fused"))  # CUDA passes it
        for name in ("tensor", "as_tensor"):
            stack.enter_context(mock.patch.object(torch, name, _through_host(getattr(torch, name))))
        stack.enter_context(_Mode())
        yield NAME


class Graph(list):
    """Like a CUDA graph: `capture` records operations, and `replay` repeats them on the same memory."""

    @contextmanager
    def capture(self):
        _graphs.append(self)
        try:
            yield self
        finally:
            _graphs.clear()

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, recorded in self:
            if not (operation.is_view or _traits(operation)[2]):
                results = [], []
                for found, result in zip(results, (recorded, operation(*args, **kwargs)), strict=True):
                    _mapped(found.append, result)
                for old, new in zip(*results, strict=True):
                    old.copy_(new)
