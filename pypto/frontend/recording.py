"""Runs a kernel's body under a trace, and wraps what it built in a module."""

from __future__ import annotations

import contextvars
import inspect
import re
import sys
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, MemRefType, ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Region, SSAValue
from xdsl.rewriter import Rewriter

from pypto.dialects.annotations import ARGUMENT_NAMES, HOST, set_target
from pypto.dialects.pypto.probe import ProbeOp
from pypto.errors import ArgumentValueError, CompileError, LimitError, PyptoError, SourceLocation
from pypto.frontend.capture import callee
from pypto.frontend.capture.jumps import RESULT
from pypto.frontend.capture.names import rebindings
from pypto.frontend.capture.source import definition_of
from pypto.frontend.control_flow import Flow, drop_empty_branches
from pypto.frontend.diagnostics import MisuseError, Notice, located, user_location
from pypto.frontend.dtypes import DT_BOTTOM, element_for
from pypto.frontend.enums import DYNAMIC, StatusType
from pypto.frontend.ops.views import overwrite
from pypto.frontend.scalar import is_symbolic, to_expr
from pypto.frontend.settings import SETTINGS, apply_options
from pypto.frontend.signature import Call, Signature, TensorParameter, declared_axes, labelled
from pypto.frontend.storage import Storage
from pypto.frontend.tensor import Tensor, operand
from pypto.frontend.trace import ACTIVE, Trace
from pypto.frontend.watcher import WATCHER, Watcher
from pypto.limits import exhaustion
from pypto.lowering.analysis.index_expr import Expr, Variable
from pypto.target import Target

_ATTEMPTS = 64
"""Each attempt but the last finds at least one more value that a loop carries. Two or three are usual."""


class Traced(NamedTuple):
    module: ModuleOp
    notices: list[Notice]
    probed: ModuleOp | None
    """The module with the probes that `module` has had removed, if there were any."""
    watcher: Watcher


def _add_parameter(trace: Trace, parameter: TensorParameter) -> Storage:
    sizes = [size if isinstance(size, int) else DYNAMIC_INDEX for size in parameter.shape]
    buffer = trace.body.insert_arg(MemRefType(element_for(parameter.dtype), sizes), len(trace.body.args))
    if buffer.is_valid_name(parameter.name):
        buffer.name_hint = parameter.name
    shape = list(map(trace.adopt, trace.builder.extents(buffer)))
    for axis, size in enumerate(parameter.shape):
        if isinstance(size, Expr):
            if isinstance(size.atom, Variable):
                trace.named_axes.setdefault(size.atom, shape[axis])
            shape[axis] = size.substitute(trace.named_axes)
    storage = Storage(shape, parameter.dtype, parameter.name)
    storage.buffer, storage.is_parameter = buffer, True
    storage.objection = ArgumentValueError(parameter.mismatch) if parameter.mismatch else None
    return storage


def _module(trace: Trace, name: str, parameters: Sequence[TensorParameter], results: Sequence[SSAValue]) -> ModuleOp:
    trace.move_to(trace.scope.location)
    trace.builder.emit(func.ReturnOp(*results))
    types = [[value.type for value in values] for values in (trace.body.args, results)]
    function = func.FuncOp(re.sub(r"\W", "_", name, flags=re.ASCII), (types[0], types[1]), Region(trace.body))
    function.location = trace.builder.location
    function.attributes[HOST] = UnitAttr()
    function.attributes[ARGUMENT_NAMES] = ArrayAttr(StringAttr(p.name) for p in parameters)
    drop_empty_branches(function)
    module = ModuleOp([function])
    set_target(module, trace.target)
    return module


def _remove_probes(module: ModuleOp) -> ModuleOp | None:
    """Gives a copy that still has them."""
    if not (probes := [op for op in module.walk() if isinstance(op, ProbeOp)]):
        return None
    probed = module.clone()
    for probe in probes:
        Rewriter.erase_op(probe)
    drop_empty_branches(module)
    return probed


def _result(trace: Trace, value: Any, spec: Tensor, earlier: Sequence[SSAValue]) -> SSAValue:
    source = operand(value, "what the kernel returns")
    if spec.declared_dtype not in (None, DT_BOTTOM, source.dtype):
        raise CompileError(f"the kernel returns {source}, but is annotated with {spec.declared_dtype}; pypto.cast it")
    axes = declared_axes(spec, source.rank)
    sizes = spec.declared_shape if axes is None else axes
    if axes is None and any(size is ... or isinstance(size, StatusType) for size in sizes):
        raise CompileError(f"the kernel returns {source}, but is annotated with {len(sizes)} axes")
    shape = tuple(source.shape[a] if isinstance(s, StatusType) or s == -1 else to_expr(s) for a, s in enumerate(sizes))
    is_own_buffer = source.buffer is not None and source.root is source and not source.is_parameter
    if is_own_buffer and source.shape == source.valid == shape and source.memory() not in earlier:
        return source.memory()
    result = Storage(shape, source.dtype, source.name or "the result")
    try:
        overwrite(result, source)
    except CompileError:
        raise CompileError(f"the kernel returns {source}, but is annotated with {result}") from None
    return result.memory()


def _results(trace: Trace, returned: Any, specs: Tensor | list[Tensor] | None) -> list[SSAValue]:
    if specs is None:
        return []
    values = returned if isinstance(returned, tuple | list) else [] if returned is None else [returned]
    specs = specs if isinstance(specs, list) else [specs]
    if len(values) != len(specs):
        raise CompileError(f"the kernel is annotated to return {len(specs)} tensors, but returns {len(values)}")
    results: list[SSAValue] = []
    for value, spec in zip(values, specs, strict=True):
        results.append(_result(trace, value, spec, results))
    return results


def _warn_of_lost_results(trace: Trace, function: Any, parameters: Mapping[str, Storage], returns: bool) -> None:
    inner = inspect.unwrap(function)
    definition = definition_of(inner.__code__, inner.__globals__)
    has_effect = returns or any(storage.was_written for storage in parameters.values())
    for name, (line, is_read_later) in (rebindings(definition) if definition else {}).items():
        storage = parameters.get(name)
        if storage and not storage.was_written and not (is_read_later and (storage.last_used_in or returns)):
            message = f"this rebinds the name {name!r} and writes nothing; to write the argument, use `{name}[:] = ...`"
            trace.warn(message, SourceLocation(inner.__code__.co_filename, line))
            has_effect = True
    # With an empty argument, there may be nothing to write.
    if not has_effect and not any(0 in storage.shape for storage in parameters.values()):
        trace.warn(
            f"{inner.__name__} writes none of its arguments and returns nothing; write a result with "
            "`out[:] = ...`, or annotate the tensor that it returns with `-> pypto.Tensor(...)`",
            trace.scope.location,
        )


def _attempt(trace: Trace, function: Any, signature: Signature, call: Call, options: Mapping[str, Any]) -> ModuleOp:
    ACTIVE.set(trace)
    apply_options(options)
    body = trace.scope
    storages = {parameter.name: _add_parameter(trace, parameter) for parameter in call.parameters}
    bound = call.bound.signature.bind(*call.bound.args, **call.bound.kwargs)
    constants = dict(call.constants)
    for name in (name for name in call.bound.arguments if name not in constants):
        given = call.bound.arguments[name]
        tensors = [Tensor.on(storages[label], label, signature.formats.get(name)) for label in labelled(name, given)]
        bound.arguments[name] = tensors[0] if name in storages else tensors
    returned = callee(function)(*bound.args, **bound.kwargs)
    trace.require_closed(body)
    results = _results(trace, returned, signature.results)
    trace.finish()
    _warn_of_lost_results(trace, function, storages, bool(results))
    return _module(trace, signature.name, call.parameters, results)


def _explained(trace: Trace, error: Exception) -> Exception:
    """Python's own errors about our values, or about a name that a loop or branch left without one, in our terms."""
    if isinstance(error, MemoryError | RecursionError):
        return exhaustion(error, trace.location)
    if isinstance(error, NameError) and (quoted := re.search(r"'(\w+)'", str(error))):
        if learn := trace.part(Flow).if_read.get(quoted[1]):
            learn()
        for slot, unknown in reversed(trace.part(Flow).unknown.items()):
            if slot.label.rpartition(".")[2] == quoted[1]:
                return CompileError(unknown.reason.replace(repr(RESULT), "the return value"))
    if type(error) is TypeError and re.search(
        r"'(Tensor|SymbolicScalar|_LoopIndex)'|(not|type) (Tensor|SymbolicScalar|_LoopIndex)", str(error)
    ):
        message = str(error).replace("_LoopIndex", "SymbolicScalar")
        return MisuseError(f"{message}\nOnly the operators and functions of pypto work on its tensors and scalars.")
    if isinstance(error, KeyError) and any(map(is_symbolic, error.args)):
        return CompileError(f"the key {error} is known only at run time; use the dict's `get`, or index a tensor")
    miscalled = re.match(r"(\w+)\(\) (missing|takes|got) ", str(error))
    if type(error) is TypeError and miscalled and miscalled[1] in vars(sys.modules["pypto"]):
        return MisuseError(str(error))
    return error


def trace_kernel(
    function: Callable[..., Any],
    signature: Signature,
    call: Call,
    options: Mapping[str, Any],
    target: Target,
    external: Collection[int],
    watcher: Callable[[], Watcher] = Watcher,
) -> Traced:
    facts: dict[Hashable, Any] = {}
    for _ in range(_ATTEMPTS):
        trace, context = Trace(signature.location, target, facts, external), contextvars.copy_context()
        context.run(WATCHER.set, watcher())
        try:
            module = context.run(_attempt, trace, function, signature, call, options)
        except Exception as error:
            explained = _explained(trace, error)
            if trace.learned and not isinstance(explained, LimitError):
                continue
            for parameter in call.parameters:
                if parameter.mismatch and not isinstance(error, PyptoError):
                    error.add_note(parameter.mismatch)
            if not isinstance(explained, PyptoError):
                raise
            failure = located(explained, error.__traceback__, signature.location)
        else:
            if trace.learned:
                continue
            return Traced(module, trace.notices, _remove_probes(module), context[WATCHER])
        raise failure
    raise CompileError("the values that this kernel's loops carry never settle; keep them in tensors", trace.location)


class Recording:
    """What `pypto.function` recorded. `pypto.compile` takes its `module`."""

    module: ModuleOp


@contextmanager
def function(name: str, *tensors: Tensor) -> Iterator[Recording]:
    """Record the operations in a `with` block as a program whose parameters are `tensors`."""
    location, recording, settings = user_location(), Recording(), SETTINGS.get()
    if ACTIVE.get() is not None:
        raise CompileError("pypto.function cannot be used inside a kernel or another pypto.function", location)
    parameters = [_recorded_parameter(tensor, position) for position, tensor in enumerate(tensors)]
    trace = Trace(location, Target.get())
    body, token = trace.scope, ACTIVE.set(trace)
    try:
        for tensor, parameter in zip(tensors, parameters, strict=True):
            tensor.storage = _add_parameter(trace, parameter)
        yield recording
        trace.require_closed(body)
        trace.finish()
        if trace.learned:
            raise CompileError("a loop here carries a name or a valid shape, which needs @pypto.frontend.jit")
        recording.module = _module(trace, name, parameters, [])
        _remove_probes(recording.module)
    except PyptoError as error:
        raise located(error, error.__traceback__, location) from None
    finally:
        ACTIVE.reset(token)
        SETTINGS.set(settings)
        for tensor in tensors:
            tensor.storage = None


def _recorded_parameter(tensor: Tensor, position: int) -> TensorParameter:
    if not isinstance(tensor, Tensor) or not tensor.shape or any(size is ... for size in tensor.shape):
        raise CompileError(f"pypto.function takes tensors with a definite rank, not {tensor!r}", user_location())
    sizes = [to_expr(size, "an axis") for size in tensor.shape]
    shape = tuple(
        size if size.constant is None else None if size.constant <= DYNAMIC else size.constant for size in sizes
    )
    return TensorParameter(tensor.name or f"tensor{position}", shape, tensor.dtype)
