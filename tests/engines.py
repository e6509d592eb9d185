"""Runs programs on each tier of the fast engine, and compares them with the simulator."""

import contextlib
import io
import os
import warnings
from unittest import mock

import numpy as np
import pytest

from pypto.backend.fast import FastEngine, memory
from pypto.backend.fast.native import host_machine
from pypto.dialects import pto

HAS_NATIVE = host_machine() is not None
needs_native = pytest.mark.skipif(not HAS_NATIVE, reason="needs llvmlite, and AVX2 or NEON")

NUMPY, NATIVE, FEWEST_FEATURES = "0", "", "-avx512f,-avxvnni,-dotprod"
"""Settings of PYPTO_NATIVE."""
TIERS = (NUMPY, NATIVE) if HAS_NATIVE else (NUMPY,)

_INEXACT = ("exp", "expdif", "log", "sum", "prod")


def tier(setting):
    return mock.patch.dict(os.environ, PYPTO_NATIVE=setting)


def copied(arguments):
    copies = {id(argument): argument.copy() for argument in arguments if isinstance(argument, np.ndarray)}
    return [copies.get(id(argument), argument) for argument in arguments]


def forget_on_chip_memory():
    """What an earlier run of the same program left there would stand in for a store that this one leaves out."""
    for idle in memory._idle_arenas.values():
        idle.clear()


def assert_same_bits(actual, expected):
    """One NaN is as good as another."""
    differs = actual.view(f"u{actual.itemsize}") != expected.view(f"u{actual.itemsize}")
    with np.errstate(invalid="ignore"):
        differs &= (actual == actual) | (expected == expected)
    assert not differs.any(), (
        f"at {np.argwhere(differs)[:4].tolist()}: {actual[differs][:4]}, not {expected[differs][:4]}"
    )


def assert_fast_engine_agrees(module, before, after, block_dim=1, tiers=TIERS):
    """`after` is what the simulator has made of the arguments `before`."""
    is_inexact = any(isinstance(op, pto.Product) or op.name.endswith(_INEXACT) for op in module.walk())
    for setting in tiers:
        arguments = copied(before)
        forget_on_chip_memory()
        with tier(setting), contextlib.redirect_stdout(io.StringIO()):
            with warnings.catch_warnings(action="error"):
                engine = FastEngine(module)
            with warnings.catch_warnings(action="ignore"):
                engine.run(arguments, block_dim=block_dim)
        for actual, expected in zip(arguments, after, strict=True):
            if not isinstance(actual, np.ndarray):
                continue
            if is_inexact and setting != NUMPY and actual.dtype.kind not in "iub":
                wide, tolerance = expected.astype(float), {4: 1e-6, 2: 2.0**-7}.get(actual.itemsize, 0)
                scale = np.abs(wide[np.isfinite(wide)]).max(initial=0)
                np.testing.assert_allclose(actual.astype(float), wide, rtol=tolerance, atol=1e-6 * scale)
            else:
                assert_same_bits(actual, expected)
