"""What a call of a kernel does first, when the kernel prints or saves values or asks for its passes to be verified."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from pypto.debug.bisection import Bisection
from pypto.debug.passes import verify_subject
from pypto.debug.subject import Subject
from pypto.dialects.pypto.probe import ProbeOp, Probing
from pypto.driver import CompiledKernel
from pypto.driver.files import save_array
from pypto.errors import ArgumentValueError, OutOfBoundsError, UninitializedError, VerificationError
from pypto.frontend.tensor import Tensor as FrontendTensor
from pypto.interpreter.base import Runner
from pypto.interpreter.conversion import widen
from pypto.interpreter.tensor import Evaluator
from pypto.interpreter.tensor.values import Tensor


def look_inside(
    compiled: CompiledKernel, probed: ModuleOp | None, arrays: Sequence[Any], options: Mapping[str, Any]
) -> None:
    if probed is not None:
        subject = Subject(probed, arrays)
        # The real run reports these, after the values that led up to them have been shown.
        with suppress(UninitializedError, OutOfBoundsError):
            subject.run(_Prober(subject.module).run)
    if options.get("enable_pass_verify"):
        _verify(compiled, arrays, options.get("in_out_tensors"), options.get("goldens"))


def _verify(
    compiled: CompiledKernel, arrays: Sequence[Any], given: Sequence[Any] | None, goldens: Sequence[Any] | None
) -> None:
    if given and len(given) != len(arrays):
        raise ArgumentValueError(f"{compiled.name} takes {len(arrays)} tensors, but in_out_tensors has {len(given)}")
    chosen = [own if other is None else _data(other) for own, other in zip(arrays, given or arrays, strict=True)]
    subject = Subject(compiled._source, chosen)
    if goldens:
        _check_goldens(subject, list(map(_data, goldens)))
    if not (report := verify_subject(subject)):
        raise VerificationError(str(report))
    print(report, file=sys.stderr)


def _data(tensor: Any) -> Any:
    """The array in what `from_torch` gave."""
    return tensor.data if isinstance(tensor, FrontendTensor) else tensor


def _check_goldens(subject: Subject, goldens: Sequence[Any]) -> None:
    """There is one for each output, or for each argument and perhaps each result."""
    outputs = subject.run(Evaluator(subject.module).run)
    arguments = [parameter.name for parameter in subject.parameters]
    choices = [list(outputs), arguments, list(dict.fromkeys([*arguments, *outputs]))]
    if (names := next((names for names in choices if len(names) == len(goldens)), None)) is None:
        raise ArgumentValueError(
            f"goldens has {len(goldens)} items, but needs one for each output of {subject.name} "
            f"({', '.join(outputs)}) or for each of its tensors ({', '.join(choices[-1])})"
        )
    judged = {*outputs, *subject.untouched}
    named = {name: value for name, value in zip(names, goldens, strict=True) if value is not None and name in judged}
    if (finding := Bisection(subject, named).find()) is not None:
        raise VerificationError(f"{subject.name} misses its golden values as written, before any pass\n{finding}")


class _Prober(Evaluator):
    def adapt(self, op: Operation, run: Runner) -> Runner:
        if not isinstance(op, ProbeOp):
            return run
        pieces = op.text

        def probe(*values: Any) -> None:
            if op.probing is Probing.PRINT:
                print(_filled(pieces, values), flush=True)
            else:
                path = _filled(pieces[1:], values[1:])
                save_array(path if os.path.splitext(path)[1] == ".npy" else f"{path}.npy", values[0].values)

        return probe


def _filled(pieces: Sequence[str], values: Sequence[Any]) -> str:
    return pieces[0] + "".join(_shown(value) + piece for value, piece in zip(values, pieces[1:], strict=True))


def _shown(value: Any) -> str:
    if not isinstance(value, Tensor):
        return str(value) if isinstance(value, int) else "--"
    numbers = value.values if value.values.dtype == np.float16 else widen(value.values)
    cells = numbers if value.poison is None else np.ma.masked_array(numbers, value.poison != 0)
    return f"{value.values.dtype.name}{list(value.shape)}\n{cells}"
