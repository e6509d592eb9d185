"""Finds the kernel that `FILE.py:KERNEL` names, and compiles it for arguments from the shell."""

from __future__ import annotations

import ast
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from pypto.errors import ArgumentTypeError, ArgumentValueError, CompileError, PyptoError, SourceLocation
from pypto.frontend.dtypes import element_for
from pypto.frontend.kernel import CompiledFunction, Kernel, compile
from pypto.frontend.tensor import Tensor
from pypto.tools.sample_arguments import Job, Slot, make_array, match_up


def split_reference(program: str) -> tuple[Path, str] | None:
    """The file and the kernel's name, which is "" if left out. None when `program` is no Python file."""
    path, colon, name = program.rpartition(":")
    if colon and path.endswith(".py"):
        return Path(path), name
    return (Path(program), "") if program.endswith(".py") else None


def refuse_flags_for_ir(block_dim: int, auto_sync: bool | None) -> None:
    if block_dim != 1:
        raise ArgumentValueError("--block-dim is for a bare device function; the compiler spreads a Python kernel")
    if auto_sync is False:
        raise ArgumentValueError("--no-auto-sync is for IR and tile assembly; a Python kernel has no sync of its own")


def compile_from_file(
    path: Path, name: str, words: Sequence[str], random: np.random.Generator, target: str | None, engine: str | None
) -> Job:
    kernel, call = call_from_file(path, name, words, random)
    with reporting_users_errors(path):
        compiled = compile(kernel, *call.args, target=target, engine=engine, **call.kwargs)
    assert isinstance(compiled, CompiledFunction)
    return Job.of(compiled, compiled._arrays(call.args, call.kwargs), *call.args, **call.kwargs)


def call_from_file(
    path: Path, name: str, words: Sequence[str], random: np.random.Generator, ready: Any = ()
) -> tuple[Kernel, inspect.BoundArguments]:
    """`ready` has arguments, in order or by name, for the parameters that `words` leaves open."""
    with reporting_users_errors(path):
        kernel = _find(path, name)
    signature = inspect.signature(kernel.function)
    named = (parameter.name for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD)
    slots = [_slot(name, kernel.signature.specs.get(name)) for name in named]
    given = match_up(slots, words)
    args, kwargs = (
        ((), ready) if isinstance(ready, Mapping) else (ready if isinstance(ready, tuple | list) else [ready], {})
    )
    try:
        call = signature.bind_partial(*args, **kwargs)
    except TypeError as error:
        raise ArgumentTypeError(f"the inputs do not suit {kernel.signature.name}: {error}") from None
    for slot in slots:
        parameter = signature.parameters[slot.name]
        if slot.name in given or slot.name not in call.arguments:
            value = _argument(parameter, slot, given.get(slot.name), random)
            call.arguments[slot.name] = (value,) if parameter.kind == parameter.VAR_POSITIONAL else value
    call.apply_defaults()
    return kernel, call


def _argument(parameter: inspect.Parameter, slot: Slot, word: str | None, random: np.random.Generator) -> Any:
    if word is not None:
        is_array = slot.is_array or word.endswith(".npy") or re.fullmatch(r"[1-9]\d*(x\d+)+", word)
        return make_array(slot, word, random) if is_array else _constant(word)
    if slot.is_array and (slot.shape is not None or parameter.default is parameter.empty):
        return make_array(slot, None, random)
    if parameter.default is parameter.empty:
        raise ArgumentTypeError(f"argument '{slot.name}' needs a value; pass {slot.name}=VALUE")
    return parameter.default


def function_from_file(reference: str, role: str) -> Callable[..., Any]:
    path, name = split_reference(reference) or (Path(), "")
    if not name:
        raise ArgumentValueError(f"{role} takes FILE.py:FUNCTION, not {reference!r}")
    with reporting_users_errors(path):
        found = vars(_imported(path)).get(name)
    if not inspect.isfunction(found):
        raise ArgumentValueError(f"{path} has no plain function named {name}")
    return found


def call_users(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with reporting_users_errors(Path(inspect.unwrap(function).__code__.co_filename)):
        return function(*args, **kwargs)


def _imported(path: Path) -> ModuleType:
    """The file runs as an import does, not as `__main__`, and once however often it is named."""
    if not path.is_file():
        raise CompileError(f"cannot read {path}: there is no such file")
    return _run_file(path, path.resolve(), path.stat().st_mtime_ns)


@cache
def _run_file(path: Path, resolved: Path, version: int) -> ModuleType:
    spec = spec_from_file_location(f"_pypto_script_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.insert(0, str(resolved.parent))
    spec.loader.exec_module(module)
    return module


def _find(path: Path, name: str) -> Kernel:
    module = _imported(path)
    kernels = {key: value for key, value in vars(module).items() if isinstance(value, Kernel)}
    if not name and len(kernels) == 1:
        return next(iter(kernels.values()))
    if name not in kernels:
        problem = f"{path} has no kernel named {name}" if name else f"name a kernel, as in {path}:KERNEL"
        raise ArgumentValueError(f"{problem}; its kernels are {', '.join(kernels) or 'none'}")
    return kernels[name]


def _slot(name: str, spec: Tensor | None) -> Slot:
    if spec is None:
        return Slot(name, None, None, is_array=False)
    shape = tuple(axis if isinstance(axis, int) and axis >= 0 else None for axis in spec.declared_shape or ())
    element = None if spec.declared_dtype is None else element_for(spec.declared_dtype)
    return Slot(name, element, shape or None, is_array=True)


def _constant(word: str) -> Any:
    try:
        return ast.literal_eval(word)
    except (SyntaxError, ValueError):
        return word


@contextmanager
def reporting_users_errors(path: Path) -> Iterator[None]:
    """An exception in the user's own Python becomes one message, at the last line of theirs that it passed."""
    try:
        yield
    except PyptoError:
        raise
    except SyntaxError as error:
        raise CompileError(
            error.msg, SourceLocation(error.filename or str(path), error.lineno or 1, error.offset or 0)
        ) from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno or 1 for frame in frames if Path(frame.filename).resolve() == path.resolve()]
        raise CompileError(
            f"{type(error).__name__}: {error}", SourceLocation(str(path), lines[-1]) if lines else None
        ) from None
