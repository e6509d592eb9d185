"""What a call of a kernel does first, when the kernel prints or saves values or asks for its passes to be verified."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from pypto.debug.subject import Subject
from pypto.dialects.pypto.probe import ProbeOp, Probing
from pypto.driver import CompiledKernel
from pypto.driver.files import save_array
from pypto.errors import OutOfBoundsError, UninitializedError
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
