"""Stands in for `torch_npu` and its devices. Only `python -m pypto` imports this, and nothing else patches torch.

"npu:N" becomes `cpu:N`. Tensors remember which side they are on, so that a move between the two makes a copy, as a
script that compares a kernel's output with the original expects.
"""

from __future__ import annotations

import contextlib
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from enum import IntEnum
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from pypto.frontend.diagnostics import UnknownNameError

_NPU = re.compile(r"npu(?::(\d+))?")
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
    if isinstance(value, str) and (match := _NPU.fullmatch(value)):
        return torch.device("cpu", int(match[1] or 0))
    return torch.device("cpu") if isinstance(value, str) and value == "cpu" else value


def _plain(value: Any) -> Any:
    return torch.device(value.type) if isinstance(value, torch.device) else value


class _NpuOnCpu(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if function is torch.device:
            if args and args[0] == "npu":
                return torch.device("cpu", args[1] if len(args) > 1 else kwargs.get("index", 0))
            return function(*map(_as_device, args), **kwargs)
        if function == torch.Tensor.device.__get__ and _is_on_npu(args[0]):
            return torch.device("cpu", 0)
        if name == "to":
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
            to_npu = not name.endswith("_") and _is_on_npu([args, list(kwargs.values())])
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
        key = "CPU" if dispatch_key in ("NPU", "PrivateUse1") else dispatch_key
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
        current_stream=_returning(SimpleNamespace(synchronize=_returning(None), npu_stream=0)),
        device=_returning(contextlib.nullcontext()),
        config=SimpleNamespace(allow_internal_format=False),
    )
    formats = IntEnum("formats", {"NCHW": 0, "ND": 2, "FRACTAL_NZ": 29})
    _module("torch_npu", npu=npu, Format=formats, npu_format_cast=lambda tensor, *args, **kwargs: tensor.clone())
    torch.npu = sys.modules["torch.npu"] = npu
    torch.Tensor.npu = torch.nn.Module.npu = lambda self, *args, **kwargs: self.to("npu")
    torch.Tensor.is_npu = property(_is_on_npu)
    torch.library.Library.impl = _register_on_cpu(torch.library.Library.impl)
    _NpuOnCpu().__enter__()
