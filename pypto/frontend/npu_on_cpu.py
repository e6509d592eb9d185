"""Stands in for `torch_npu` and its devices. Only `python -m pypto` imports this, and nothing else patches torch.

"npu:N" becomes `cpu:N`. Tensors remember which side they are on, so that a move between the two makes a copy, as a
script that compares a kernel's output with the original expects.
"""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from enum import IntEnum
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any, ClassVar

import torch
from torch.overrides import TorchFunctionMode

from pypto.frontend.diagnostics import UnknownNameError, is_user_file
from pypto.frontend.kernel import Kernel
from pypto.frontend.npu_operators import OPERATORS

_DEVICE = re.compile(r"[nc]pu(:\d+)?")
_IGNORED = ("set_device", "synchronize", "empty_cache", "manual_seed", "manual_seed_all", "set_compile_mode")
_on_npu: weakref.WeakSet[Any] = weakref.WeakSet()


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        if type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout == torch.strided:
            yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


def _is_on_npu(value: Any) -> bool:
    return any(tensor.untyped_storage() in _on_npu for tensor in _tensors(value))


def _as_device(value: Any) -> Any:
    if isinstance(value, str) and _DEVICE.fullmatch(value):
        return torch.device("cpu:0" if value == "npu" else value.replace("npu", "cpu"))
    return value


def _plain(value: Any) -> Any:
    return torch.device(value.type) if isinstance(value, torch.device) else value


class _Graph:
    """`NPUGraph`: the calls made during a capture, which a replay repeats into the same tensors."""

    capturing: ClassVar[_Graph | None] = None

    def __init__(self) -> None:
        self._calls: list[tuple[Callable[[], Any], Any]] = []

    @staticmethod
    def record(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        graph, _Graph.capturing = _Graph.capturing, None
        try:
            result = function(*args, **kwargs)
        finally:
            _Graph.capturing = graph
        if graph is not None:
            graph._calls.append((functools.partial(function, *args, **kwargs), result))
        return result

    @contextlib.contextmanager
    def capture(self, *args: Any, **kwargs: Any) -> Iterator[None]:
        _Graph.capturing = self
        try:
            yield
        finally:
            _Graph.capturing = None

    def replay(self) -> None:
        for call, result in self._calls:
            for old, new in zip(_tensors(result), _tensors(call()), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.detach().copy_(new)

    def reset(self) -> None:
        self._calls.clear()


class _Event:
    """Work is done when its call returns, so an event only notes the host's clock."""

    def __init__(self, *args: Any, **kwargs: Any):
        self.record()

    def record(self, stream: Any = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end: _Event) -> float:
        return (end._seconds - self._seconds) * 1000

    def wait(self, stream: Any = None) -> None:
        pass

    synchronize = wait


class _Stream(contextlib.nullcontext[None]):
    npu_stream = 0

    def __init__(self, *args: Any, **kwargs: Any):
        super().__init__()

    def synchronize(self, other: Any = None) -> None:
        pass

    wait_stream = wait_event = synchronize


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


class _Generator(torch.Generator, metaclass=_AnyGenerator):
    def __new__(cls, device: Any = "cpu") -> Any:
        return super().__new__(cls, _plain(_as_device(device)))


class _NpuOnCpu(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return function(*args, **(kwargs or {}))
        return _Graph.record(self._call, function, args, dict(kwargs or {}))

    def _call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = getattr(function, "__name__", "")
        if function is torch.device:
            if args and args[0] == "npu":
                return torch.device("cpu", args[1] if len(args) > 1 else kwargs.get("index", 0))
            return function(*(map(_as_device, args) if len(args) == 1 else args), **kwargs)
        if function == torch.Tensor.device.__get__ and _is_on_npu(args[0]):
            return torch.device("cpu", 0)
        if name == "to" and len(args) > 1 and type(args[1]) is int:
            args = [args[0], f"npu:{args[1]}", *args[2:]]
        if type(kwargs.get("device")) is int:
            kwargs["device"] = f"npu:{kwargs['device']}"
        if name in ("to", "_parse_to"):
            args = [_as_device(value) for value in args]
        if "device" in kwargs:
            kwargs["device"] = _as_device(kwargs["device"])
        devices = [value for value in (*args, kwargs.get("device")) if isinstance(value, torch.device)]
        if name == "to":
            # torch would copy from "cpu" to "cpu:0" every time.
            args, kwargs = list(map(_plain, args)), {key: _plain(value) for key, value in kwargs.items()}
        result = function(*args, **kwargs)
        if name == "cpu" or devices:
            to_npu = bool(devices) and devices[0].index is not None
            if args and result is args[0] and to_npu != _is_on_npu(result):
                result = result.clone()
        else:
            is_in_place = bool(args) and result is args[0]
            to_npu = not is_in_place and _is_on_npu([args, list(kwargs.values())])
        if to_npu:
            _on_npu.update(tensor.untyped_storage() for tensor in _tensors(result))
        return result


def _module(name: str, **members: Any) -> ModuleType:
    def missing(member: str) -> None:
        raise UnknownNameError(f"{name}.{member} is not supported on the CPU; compute it with torch")

    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __getattr__=missing, __spec__=ModuleSpec(name, None), __path__=[])
    return module


def _returning(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def _register_on_cpu(register: Callable[..., Any]) -> Callable[..., Any]:
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> Any:
        is_users = hasattr(fn, "__code__") and is_user_file(fn.__code__.co_filename)
        key = "CPU" if dispatch_key == "NPU" or (dispatch_key == "PrivateUse1" and is_users) else dispatch_key
        return register(library, op_name, fn, key, **options)

    return impl


def install() -> None:
    npu = _module(
        "torch_npu.npu",
        **dict.fromkeys(_IGNORED, _returning(None)),
        is_available=_returning(True),
        is_initialized=_returning(True),
        device_count=_returning(1),
        current_device=_returning(0),
        get_device_name=_returning("pypto-xdsl simulator"),
        **dict.fromkeys(("Stream", "stream", "current_stream", "default_stream"), _Stream),
        Event=_Event,
        device=_returning(contextlib.nullcontext()),
        NPUGraph=_Graph,
        graph=_Graph.capture,
        config=SimpleNamespace(allow_internal_format=False),
    )
    formats = IntEnum("formats", {"NCHW": 0, "ND": 2, "FRACTAL_NZ": 29})
    _module(
        "torch_npu",
        npu=npu,
        Format=formats,
        npu_format_cast=lambda tensor, *args, **kwargs: tensor.clone(),
        npu_format_cast_=lambda tensor, *args, **kwargs: tensor,
        get_npu_format=_returning(2),
        **OPERATORS,
    )
    torch.Generator = _Generator
    run = Kernel.__call__
    Kernel.__call__ = lambda self, *args, **kwargs: _Graph.record(run, self, *args, **kwargs)  # type: ignore[method-assign]
    torch.npu = sys.modules["torch.npu"] = npu
    torch.Tensor.npu = torch.nn.Module.npu = lambda self, *args, **kwargs: self.to("npu")
    torch.Tensor.is_npu = property(_is_on_npu)
    torch.library.Library.impl = _register_on_cpu(torch.library.Library.impl)
    _NpuOnCpu().__enter__()
