"""Runs the cases of every operator, with every check of the simulator on."""

import os

import numpy as np
import pytest
from operator_cases import files, outputs_for, widened

import pypto
from pypto import ops
from pypto.debug import assert_close

FILES = files()


def each(kind):
    cases = [
        pytest.param(ops.OPERATORS[name], file, case, id=f"{name}-{case.name}", marks=[pytest.mark.slow] * case.slow)
        for name, file in FILES.items()
        for case in getattr(file, kind)
    ]
    return pytest.mark.parametrize("operator, file, case", cases)


def unwritten(shape, dtype):
    """Bytes that are NaN in every float type."""
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8)[:] = 0xFF
    return array


def check(operator, file, case, backend):
    arguments = case.arguments()
    outputs = outputs_for(operator, arguments, unwritten)
    operator.into(outputs if len(outputs) > 1 else outputs[0], **arguments, backend=backend)
    goldens = file.reference(**widened(case.arguments()))
    goldens = goldens if isinstance(goldens, tuple) else (goldens,)
    gate = getattr(file, "GATE", {}) if case.gate is None else case.gate
    gates = gate if isinstance(gate, list) else [gate] * len(outputs)
    for name, output, golden, limits in zip(operator.outputs(**arguments), outputs, goldens, gates, strict=True):
        assert_close(output, golden, name=name, **limits)
    for name, original in case.arguments().items():
        if isinstance(original, np.ndarray):
            assert arguments[name].tobytes() == original.tobytes(), f"{name} was changed"


def test_every_operator_has_cases_of_each_kind():
    assert sorted(FILES) == sorted(ops.OPERATORS)
    assert all(file.CORRECTNESS and file.ERRORS and file.BENCHMARKS for file in FILES.values())


@each("CORRECTNESS")
def test_result(operator, file, case):
    check(operator, file, case, os.environ.get("PYPTO_ENGINE") or "interpreter")


@each("ERRORS")
def test_refusal(operator, file, case):
    with pytest.raises(case.error, match=case.pattern) as raised:
        operator(**case.arguments(), backend="interpreter")
    assert isinstance(raised.value, pypto.PyptoError)


@each("BENCHMARKS")
def test_benchmark_arguments_are_accepted(operator, file, case):
    assert operator.outputs(**case.arguments(filled=False))
