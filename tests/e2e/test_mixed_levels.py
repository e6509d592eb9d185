"""Hand-written IR in which tensor ops stand beside launches, calls and choices that hide what they touch."""

from pathlib import Path

import numpy as np
import pytest

import pypto
from pypto.errors import CompileError

DOUBLE = (Path(__file__).parents[1] / "programs" / "double.pto").read_text()
ALIASES = "!buffer = memref<8xf32>\n!tensor = tensor<8xf32>\n"
X_INTO_Y = """
  %from = pypto.pointer %x : !buffer -> !pto.ptr<f32>
  %to = pypto.pointer %y : !buffer -> !pto.ptr<f32>
  pypto.launch @double[%c1] (%from, %to, %c8) : !pto.ptr<f32>, !pto.ptr<f32>, index
"""


def read(name, buffer):
    return f"%{name} = pypto.view %{buffer}[%c0] : !buffer -> !tensor\n"


def write(name, buffer):
    return f"pypto.assemble %{name} into %{buffer}[%c0] : !tensor, !buffer\n"


def program(*body):
    return f"""{ALIASES}{DOUBLE}
func.func @main(%x: !buffer, %y: !buffer, %z: !buffer) attributes {{pypto.host, pto.entry}} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %yes = arith.constant true
  {"".join(body)}
  func.return
}}"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ([read("a", "z"), write("a", "y"), X_INTO_Y, read("b", "y"), write("b", "z")], [1, 2, 2]),
        ([read("a", "y"), X_INTO_Y, write("a", "z")], [1, 2, 10]),
        ([read("a", "y"), read("b", "z"), write("b", "x"), X_INTO_Y, write("a", "x")], [10, 200, 100]),
        ([read("a", "y"), X_INTO_Y, write("a", "y")], [1, 10, 100]),
    ],
    ids=["not forwarded", "not read late", "not overwritten early", "not a copy onto itself"],
)
def test_tensor_ops_keep_their_place_around_a_launch(body, expected):
    arrays = [np.full(8, value, np.float32) for value in (1, 10, 100)]
    pypto.compile(program(*body))(*arrays)
    np.testing.assert_array_equal(arrays, np.repeat(expected, 8).reshape(3, 8))


@pytest.mark.parametrize(
    "choice",
    [
        "arith.select %yes, %x, %y : !buffer",
        "scf.if %yes -> (!buffer) { scf.yield %x : !buffer } else { scf.yield %y : !buffer }",
        "scf.for %i = %c0 to %c1 step %c1 iter_args(%k = %x) -> (!buffer) { scf.yield %k : !buffer }",
    ],
    ids=["select", "if", "for"],
)
def test_a_buffer_chosen_at_run_time_is_refused(choice):
    with pytest.raises(CompileError, match=r"<text>:\d+.*only scalars may pass through"):
        pypto.compile(program(f"%chosen = {choice}\n", read("a", "z"), write("a", "chosen")))
