"""The tools that take a kernel and the arguments of a call, which they trace into a subject."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, StringAttr, f64
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from pypto.debug.bisection import Bisection
from pypto.debug.findings import Finding
from pypto.debug.passes import PassReport, verify_subject
from pypto.debug.subject import CALLED, WRITTEN, Subject
from pypto.dialects import pypto
from pypto.dialects.annotations import options_of, set_options
from pypto.dialects.pypto.probe import ProbeOp, Probing
from pypto.driver import CompiledKernel
from pypto.driver.files import StrPath
from pypto.errors import ArgumentTypeError, ArgumentValueError, PyptoError
from pypto.frontend.diagnostics import user_location, with_user_frames
from pypto.frontend.kernel import CompiledFunction, kernel_in
from pypto.frontend.storage import Storage
from pypto.frontend.tensor import Tensor
from pypto.frontend.trace import current
from pypto.frontend.watcher import Watcher
from pypto.lowering.analysis.index_expr import Expr
from pypto.lowering.pipeline import checked_options
from pypto.target import Target


def bisect(
    kernel: Any,
    /,
    *args: Any,
    golden: Mapping[str, Any] | None = None,
    target: Target | str | None = None,
    **kwargs: Any,
) -> Finding | None:
    """The first op that explains a failing output of `kernel(*args)`, or None. The arguments stay as they are.

    `golden` maps the names of variables and outputs to what they should hold. The first that differs is then found.
    """
    try:
        return Bisection(subject_of(kernel, args, kwargs, target, annotated=True), golden).find()
    except PyptoError as error:
        raise with_user_frames(error, error.__traceback__) from None


def verify_passes(
    kernel: Any,
    /,
    *args: Any,
    target: Target | str | None = None,
    options: Mapping[str, Any] | None = None,
    passes: Sequence[ModulePass] | None = None,
    dump: StrPath | None = None,
    **kwargs: Any,
) -> PassReport:
    """Run `kernel(*args)` after each of `passes`, by default the whole lowering. The arguments stay as they are.

    With `dump`, the IR after each pass is written to that folder, with its source lines.
    """
    subject = subject_of(kernel, args, kwargs, target)
    set_options(subject.module, checked_options({} if options is None else options))
    return verify_subject(subject, passes, dump)


class _Annotator(Watcher):
    """Keeps in the IR what only the source knows: variables, loop indices, and constants as they were written."""

    def assigned(self, name: str, storage: Storage) -> None:
        trace = current()
        if storage.objection is None and storage.make_buffer is None and trace.scope.sees(storage.scope):
            trace.move_to(user_location())
            if not storage.is_blank:
                trace.builder.emit(ProbeOp(Probing.NAME, [storage.read()], [name]))

    def operation(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        result = function(*args, **kwargs)
        made = [
            t.storage.value
            for t in (result if isinstance(result, list | tuple) else [result])
            if isinstance(t, Tensor) and t.storage
        ]
        while made:
            op = pypto.producer(value) if (value := made.pop()) is not None else None
            if isinstance(op, pypto.TensorOp | pypto.TopKOp) and CALLED not in op.attributes:
                op.attributes[CALLED] = StringAttr(function.__name__)
                made += op.operands
        # `t[:] = value` may rebind the tensor without ever giving it a buffer.
        storage = args[0].storage if function.__name__ in ("move", "__setitem__", "fill_") and args else None
        if storage is not None and not storage.in_memory and storage.name:
            self.assigned(storage.name, storage)
        return result

    def iteration(self, index: Expr) -> None:
        builder = current().builder
        builder.emit(ProbeOp(Probing.INDEX, [builder.index(index)]))

    def constant(self, value: SSAValue, written: float) -> SSAValue:
        assert isinstance(value.owner, arith.ConstantOp)
        own = current().builder.clone(value.owner)
        own.attributes[WRITTEN] = FloatAttr(float(written), f64)
        return own.result


def subject_of(
    kernel: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    target: Target | str | None = None,
    *,
    annotated: bool = False,
) -> Subject:
    """`kernel` is a jit kernel, a plain function or a `CompiledKernel`."""
    if isinstance(kernel, CompiledFunction):
        function, call = kernel._kernel, kernel._kernel._bind(args, kwargs, kernel._constants)
        target, options = target or kernel.target, options_of(kernel._source)
    elif isinstance(kernel, CompiledKernel):
        if kwargs:
            raise ArgumentTypeError(f"{kernel.name} takes its arguments by position, not as {next(iter(kwargs))!r}")
        if target is not None and Target.get(target) != kernel.target:
            raise ArgumentValueError(f"{kernel.name} is compiled for {kernel.target.name}; load it again for another")
        return Subject(kernel._source, args)
    elif callable(kernel):
        function = kernel_in(kernel)
        call, options = function._bind(args, kwargs), function._pass_options()
    else:
        raise ArgumentTypeError(f"expected a kernel, not {type(kernel).__name__}; IR goes through pypto.compile first")
    watcher = _Annotator if annotated else Watcher
    traced = function._traced(call, Target.get(target), function._fingerprint(call), watcher)
    module = traced.probed if annotated and traced.probed is not None else traced.module
    set_options(module, options)
    return Subject(module, call.arrays)
