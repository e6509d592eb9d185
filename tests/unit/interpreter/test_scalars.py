"""Scalar arithmetic and control flow."""

import math

import pytest
from xdsl.context import Context
from xdsl.dialects import arith, builtin, func, scf
from xdsl.parser import Parser

from pypto.errors import PyptoError, UninitializedError
from pypto.interpreter.base import PreparedInterpreter
from pypto.interpreter.control_flow import ControlFlowFunctions
from pypto.interpreter.poison import Poison
from pypto.interpreter.scalars import ArithFunctions


def call(text, *args):
    context = Context()
    for dialect in (builtin.Builtin, arith.Arith, func.Func, scf.Scf):
        context.load_dialect(dialect)
    module = Parser(context, text).parse_module()
    return PreparedInterpreter(module, ArithFunctions(), ControlFlowFunctions()).call_op("f", args)


def binary(op, type, a, b):
    result = "i1" if op.startswith("cmp") else type
    body = f"%r = arith.{op} %a, %b : {type}\n return %r : {result}"
    return call(f"func.func @f(%a: {type}, %b: {type}) -> {result} {{ {body} }}", a, b)[0]


@pytest.mark.parametrize(
    "op,type,a,b,expected",
    [
        ("addi", "i8", 127, 1, -128),
        ("muli", "index", 2**62, 2, -(2**63)),
        ("xori", "i1", 1, 1, 0),
        ("ori", "i1", 1, 0, 1),
        ("divsi", "i32", -7, 2, -3),
        ("divsi", "i32", -7, -2, 3),
        ("remsi", "i32", -7, 2, -1),
        ("floordivsi", "i32", -7, 2, -4),
        ("ceildivsi", "i32", 7, 2, 4),
        ("divui", "i8", -2, 2, 127),
        ("maxui", "i8", -1, 3, -1),
        ("shrui", "i16", -1, 8, 255),
        ("shrsi", "i16", -256, 4, -16),
        ("shli", "i32", 1, 31, -(2**31)),
        ("cmpi ult,", "i32", -1, 1, False),
        ("cmpi slt,", "i32", -1, 1, True),
        ("cmpf one,", "f32", math.nan, 1.0, False),
        ("cmpf une,", "f32", math.nan, 1.0, True),
        ("cmpf ord,", "f32", 2.0, 1.0, True),
        ("addf", "f16", 2048.0, 1.0, 2048.0),
        ("addf", "bf16", 258.0, 1.0, 260.0),
        ("addf", "f32", 2.0**24, 1.0, 2.0**24),
        ("mulf", "f16", 256.0, 256.0, math.inf),
        ("divf", "f32", 1.0, -0.0, -math.inf),
        ("maxnumf", "f32", math.nan, 1.0, 1.0),
        ("minimumf", "f32", 2.0, 1.0, 1.0),
    ],
)
def test_binary(op, type, a, b, expected):
    assert binary(op, type, a, b) == expected


@pytest.mark.parametrize(
    "op,source,result,value,expected",
    [
        ("extui", "i8", "i32", -1, 255),
        ("extsi", "i1", "i32", 1, -1),
        ("trunci", "i32", "i8", 200, -56),
        ("fptosi", "f32", "i32", -2.75, -2),
        ("sitofp", "i64", "f32", 2**60 + 2**36 + 1, 2.0**60 + 2.0**37),
        ("bitcast", "f32", "i32", -2.0, -(2**30)),
        ("truncf", "f32", "f16", 2.0**-25, 0.0),
    ],
)
def test_casts(op, source, result, value, expected):
    body = f"%r = arith.{op} %a : {source} to {result}\n return %r : {result}"
    assert call(f"func.func @f(%a: {source}) -> {result} {{ {body} }}", value) == (expected,)


@pytest.mark.parametrize("op", ["divsi", "remsi", "floordivsi", "ceildivsi", "divui", "remui"])
def test_division_by_zero(op):
    with pytest.raises(PyptoError, match="division by zero"):
        binary(op, "index", 1, 0)


FIBONACCI = """
func.func @f(%n: index, %step: index, %first: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %step iter_args(%a = %first, %b = %c1) -> (index, index) {
    %sum = arith.addi %a, %b : index
    scf.yield %b, %sum : index, index
  }
  return %r#0 : index
}"""


def test_loops_carry_values_and_need_a_positive_step():
    assert call(FIBONACCI, 10, 1, 0) == (55,)
    with pytest.raises(PyptoError, match="step must be positive"):
        call(FIBONACCI, 10, 0, 0)


def test_poison_passes_through_arithmetic_but_not_through_a_loop_bound():
    poison = Poison("from x")
    assert call(FIBONACCI, 10, 1, poison)[0] is poison
    with pytest.raises(UninitializedError, match="from x"):
        call(FIBONACCI, poison, 1, 0)
