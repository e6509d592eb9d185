"""Plans the `arith` dialect, with numbers held as `interpreter.scalars` holds them. Rare cases are left to Python."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType, UnrealizedConversionCastOp, f32, f64
from xdsl.ir import Attribute, Operation

from pypto.backend.fast.native.ir import Value
from pypto.backend.fast.native.planning.scalars import Scalars
from pypto.backend.fast.native.planning.steps import Assign, Atom, Branch, Call, Occurrence, bounds
from pypto.backend.fast.native.routines.numbers import Element, convert
from pypto.dialects.elements import is_unsigned, numpy_dtype

_FLOAT_OPERATIONS = {"addf": "fadd", "subf": "fsub", "mulf": "fmul", "divf": "fdiv"}
_SHIFTS = {"shli": "shl", "shrsi": "ashr", "shrui": "lshr"}
_SWAPPED = {"sgt": "slt", "sge": "sle", "ugt": "ult", "uge": "ule"}


def _width(type: Attribute) -> int:
    return type.bitwidth if isinstance(type, IntegerType) else 64


def fitted(s: Scalars, atom: Atom, type: Attribute) -> Atom:
    return s.wrapped(atom, _width(type), _width(type) > 1 and not is_unsigned(type))


def plan_arith(s: Scalars, op: Operation, operands: list[Atom]) -> Atom | None:
    """The result of an op that has one."""
    type, name = op.results[0].type, op.name.removeprefix("arith.")
    if any(_width(value.type) > 64 for value in (*op.operands, *op.results)):
        return None

    def read(unsigned: bool) -> list[Atom]:
        return [s.wrapped(a, _width(value.type), not unsigned) for a, value in zip(operands, op.operands, strict=True)]

    match op:
        case arith.SignlessIntegerBinaryOperation():
            a, b = operands if name in ("andi", "ori", "xori") else read(name.endswith("ui"))
            return _integer(s, Occurrence(op, operands), name, a, b)
        case arith.CmpiOp():
            predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
            pair = read(predicate.startswith("u"))[:: -1 if predicate in _SWAPPED else 1]
            return s.apply(_SWAPPED.get(predicate, predicate), *pair, range=(0, 1))
        case arith.IndexCastOp() | arith.TruncIOp() | arith.ExtSIOp() | arith.ExtUIOp():
            return fitted(s, read(isinstance(op, arith.ExtUIOp) or is_unsigned(op.operands[0].type))[0], type)
        case UnrealizedConversionCastOp():
            return fitted(s, operands[0], type)
        case arith.CmpfOp():
            relation = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
            return s.compute(
                lambda a, b: a.view("double").compare(relation, b.view("double")).resize(64, False),
                *operands,
                range=(0, 1),
            )
        case arith.ExtFOp():
            return operands[0]
        case arith.FloatingPointToIntegerBaseOp() if op.operands[0].type != f64:
            return fitted(s, s.compute(_truncated, *operands), type)
        case arith.BitcastOp():
            return _bitcast(s, op, operands[0])
    build = _float_builder(op, name)
    if build is None or type not in (f32, f64):
        return None

    def rounded(*values: Value) -> Value:
        exact = build(*values)
        return (exact if type == f64 else exact.cast("fptrunc", "float").cast("fpext", "double")).view("i64")

    is_from_integer = isinstance(op, arith.IntegerToFloatingPointBaseOp)
    return s.compute(rounded, *(read(isinstance(op, arith.UIToFPOp)) if is_from_integer else operands))


def _float_builder(op: Operation, name: str) -> Callable[..., Value] | None:
    if name in _FLOAT_OPERATIONS:
        return lambda a, b: a.view("double").binary(_FLOAT_OPERATIONS[name], b.view("double"))
    if name in ("maximumf", "minimumf"):
        return lambda a, b: a.view("double").intrinsic(name[:-1], b.view("double"))
    if name in ("sitofp", "uitofp"):
        scalar = "float" if op.results[0].type == f32 else "double"
        return lambda a: a.cast(name, scalar).cast("fpext", "double") if scalar == "float" else a.cast(name, scalar)
    return {"negf": lambda a: -a.view("double"), "truncf": lambda a: a.view("double")}.get(name)


def _truncated(word: Value) -> Value:
    single = word.view("double").cast("fptrunc", "float").view("i32")
    return convert(single, Element("f", 32), Element("i", 64), "TRUNC", saturates=False)


def _bitcast(s: Scalars, op: arith.BitcastOp, word: Atom) -> Atom | None:
    source, target = (Element.of(numpy_dtype(value.type)) for value in (op.input, op.result))
    if op.input.type == f32 and target.kind in ("i", "u"):
        return s.compute(
            lambda a: a.view("double").cast("fptrunc", "float").view("i32").resize(64, target.is_signed), word
        )
    if op.result.type == f32 and source.kind in ("i", "u"):
        return s.compute(lambda a: a.resize(32, False).view("float").cast("fpext", "double").view("i64"), word)
    return None


def _integer(s: Scalars, occurrence: Occurrence, name: str, a: Atom, b: Atom) -> Atom | None:
    type = occurrence.op.results[0].type
    simple = {"addi": s.add, "subi": s.sub, "muli": s.mul, "minsi": s.min, "maxsi": s.max}
    if name in simple:
        return fitted(s, simple[name](a, b), type)
    if name in ("andi", "ori", "xori"):
        highs = [high for low, high in map(bounds, (a, b)) if low >= 0]
        if name == "andi" and highs:
            return s.apply("and", a, b, range=(0, min(highs)))
        return s.apply(name[:-1], a, b, range=(0, (1 << max(highs).bit_length()) - 1) if len(highs) == 2 else (1, 0))
    # As signed 64-bit numbers, the operands must be in the range where that is the same.
    usual = s.all(s.at_most(0, a), s.at_most(0, b)) if name.endswith("ui") else 1
    usual = s.all(
        usual, s.within(b, 63) if name in _SHIFTS else s.at_most(1, b) if name[:3] not in ("min", "max") else 1
    )
    if usual == 0:
        return None
    if usual == 1:
        return fitted(s, _usual_case(s, name, a, b), type)
    result, steps = s.slot(), list[object]()
    with s.nested(steps):
        steps.append(Assign([result], [fitted(s, _usual_case(s, name, a, b), type)]))
    s.steps.append(Branch(usual, steps, [Call([occurrence._replace(results=[result])])], touches_memory=False))
    return result


def _usual_case(s: Scalars, name: str, a: Atom, b: Atom) -> Atom:
    if name in _SHIFTS:
        return s.mul(a, 1 << b) if name == "shli" and isinstance(b, int) and b < 63 else s.apply(_SHIFTS[name], a, b)
    match name[:-2]:
        case "min" | "max":
            return getattr(s, name[:3])(a, b)
        case "rem":
            return s.remainder(a, b)
        case "floordiv" if bounds(a)[0] < 0:
            return s.sub(s.quotient(a, b), s.at_most(s.remainder(a, b), -1))
        case "ceildiv":
            return s.add(s.quotient(a, b), s.at_most(1, s.remainder(a, b)))
    return s.quotient(a, b)
