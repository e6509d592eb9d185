"""Finds the kernel that `FILE.py:KERNEL` names, and compiles it for arguments from the shell."""

from __future__ import annotations

import ast
import inspect
import sys
import traceback
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import numpy as np

from pypto.errors import ArgumentTypeError, ArgumentValueError, CompileError, PyptoError, SourceLocation
from pypto.frontend.dtypes import element_for
from pypto.frontend.kernel import Kernel, compile
from pypto.frontend.tensor import Tensor
from pypto.tools.sample_arguments import Job, Slot, make_array, match_up


def split_reference(program: str) -> tuple[Path, str] | None:
    """The file and the kernel's name, which is "" if left out. None when `program` is no Python file."""
    path, colon, name = program.rpartition(":")
    if colon and path.endswith(".py"):
        return Path(path), name
    return (Path(program), "") if program.endswith(".py") else None


def compile_from_file(
    path: Path, name: str, words: Sequence[str], random: np.random.Generator, target: str | None, engine: str | None
) -> Job:
    """The file runs as an import does, not as `__main__`."""
    with _reporting_users_errors(path):
        kernel = _find(path, name)
        signature = inspect.signature(kernel.function, eval_str=True)
        slots = [_slot(parameter) for parameter in signature.parameters.values()]
        given = match_up(slots, words)
        values: OrderedDict[str, Any] = OrderedDict()
        for slot in slots:
            word = given.get(slot.name)
            if slot.is_array or (word or "").endswith(".npy"):
                values[slot.name] = make_array(slot, word, random)
            elif word is not None:
                values[slot.name] = _constant(word)
            elif signature.parameters[slot.name].default is inspect.Parameter.empty:
                raise ArgumentTypeError(f"argument '{slot.name}' needs a value; pass {slot.name}=VALUE")
        call = inspect.BoundArguments(signature, values)
        call.apply_defaults()
        compiled = compile(kernel, *call.args, target=target, engine=engine, **call.kwargs)
    arrays = [value for value in values.values() if isinstance(value, np.ndarray)]
    return Job(compiled, arrays, lambda: compiled.run(*call.args, **call.kwargs))


def _find(path: Path, name: str) -> Kernel:
    spec = spec_from_file_location(f"_pypto_script_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise CompileError(f"cannot read {path}: there is no such file")
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.insert(0, str(path.resolve().parent))
    spec.loader.exec_module(module)
    kernels = {key: value for key, value in vars(module).items() if isinstance(value, Kernel)}
    if not name and len(kernels) == 1:
        return next(iter(kernels.values()))
    if name not in kernels:
        problem = f"{path} has no kernel named {name}" if name else f"name a kernel, as in {path}:KERNEL"
        raise ArgumentValueError(f"{problem}; its kernels are {', '.join(kernels) or 'none'}")
    return kernels[name]


def _slot(parameter: inspect.Parameter) -> Slot:
    spec = parameter.annotation
    if not isinstance(spec, Tensor):
        return Slot(parameter.name, None, None, is_array=spec is Tensor)
    shape = tuple(axis if isinstance(axis, int) and axis >= 0 else None for axis in spec.declared_shape or ())
    element = None if spec.declared_dtype is None else element_for(spec.declared_dtype)
    return Slot(parameter.name, element, shape or None, is_array=True)


def _constant(word: str) -> Any:
    try:
        return ast.literal_eval(word)
    except (SyntaxError, ValueError):
        return word


@contextmanager
def _reporting_users_errors(path: Path) -> Iterator[None]:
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
