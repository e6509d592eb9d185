"""C++ for scalar types, constants and `arith`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr, IntegerType, bf16, f16, f32, f64, i1
from xdsl.ir import Attribute, Operation

from pypto.dialects.elements import f8e4m3, f8e5m2, f8e8m0, is_unsigned

_NAMED: dict[Attribute, str] = {
    i1: "bool",
    IndexType(): "int64_t",
    f16: "half",
    bf16: "bfloat16_t",
    f32: "float",
    f64: "double",
    f8e4m3: "float8_e4m3_t",
    f8e5m2: "float8_e5m2_t",
    f8e8m0: "float8_e8m0_t",
}


class Unsupported(Exception):
    """What C++ has no spelling for. The emitter adds the op's location."""


def type_name(type: Attribute) -> str:
    if type in _NAMED:
        return _NAMED[type]
    if isinstance(type, IntegerType) and type.bitwidth in (8, 16, 32, 64):
        return f"{'u' * is_unsigned(type)}int{type.bitwidth}_t"
    raise Unsupported(f"the type {type}")


def literal(constant: IntegerAttr | FloatAttr) -> str:
    type, value = constant.type, constant.value.data
    if type == i1:
        return "true" if value else "false"
    if isinstance(value, int):
        if value == -(1 << 63):
            return "INT64_MIN"
        return f"({value})" if value < 0 else f"{value}{'u' * (value >= 1 << 63)}"
    if math.isfinite(value):
        number = repr(value) if type == f64 else f"{np.float32(value)!s}f"
    else:
        number = '__builtin_nanf("")' if math.isnan(value) else f"{'-' * (value < 0)}__builtin_inff()"
    return number if type in (f32, f64) and not number.startswith("-") else f"{type_name(type)}({number})"


def string_literal(text: str) -> str:
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in text.encode()) + '"'


_WRAPPING = {"addi": "{0} + {1}", "subi": "{0} - {1}", "muli": "{0} * {1}", "shli": "{0} << {1}"}
_SIGNED = {
    "andi": "{0} & {1}",
    "ori": "{0} | {1}",
    "xori": "{0} ^ {1}",
    "divsi": "{0} / {1}",
    "remsi": "{0} % {1}",
    "shrsi": "{0} >> {1}",
    "floordivsi": "{0} / {1} - ({0} % {1} != 0 && ({0} < 0) != ({1} < 0))",
    "ceildivsi": "{0} / {1} + ({0} % {1} != 0 && ({0} < 0) == ({1} < 0))",
    "minsi": "{0} < {1} ? {0} : {1}",
    "maxsi": "{0} > {1} ? {0} : {1}",
}
_UNSIGNED = {
    **{name.replace("si", "ui"): _SIGNED[name] for name in ("divsi", "remsi", "shrsi", "minsi", "maxsi")},
    "ceildivui": "{0} / {1} + ({0} % {1} != 0)",
    "extui": "{0}",
    "uitofp": "{0}",
}
_FLOAT = {
    "addf": "{0} + {1}",
    "subf": "{0} - {1}",
    "mulf": "{0} * {1}",
    "divf": "{0} / {1}",
    "negf": "-{0}",
    "maximumf": "{0} != {0} || {0} > {1} || ({0} == {1} && 1 / {0} > 0) ? {0} : {1}",
    "minimumf": "{0} != {0} || {0} < {1} || ({0} == {1} && 1 / {0} < 0) ? {0} : {1}",
    "maxnumf": "{1} != {1} || {0} > {1} ? {0} : {1}",
    "minnumf": "{1} != {1} || {0} < {1} ? {0} : {1}",
    **dict.fromkeys(("extf", "truncf", "fptosi"), "{0}"),
    "fptoui": "uint64_t({0})",
}
_CASTS = ("index_cast", "extsi", "trunci", "sitofp", "unrealized_conversion_cast")
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def expression(op: Operation, operands: Sequence[str]) -> str:
    """The value of an `arith` op with one result."""
    if len(op.results) != 1 or not operands:
        raise Unsupported(op.name)
    name, source, result = op.name.partition(".")[2], op.operands[-1].type, op.results[0].type
    if isinstance(op, arith.CmpiOp):
        predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        read = _unsigned if predicate.startswith("u") else _signed
        return f" {_COMPARISONS[predicate[-2:]]} ".join(read(operand, source) for operand in operands)
    if isinstance(op, arith.CmpfOp):
        predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
        return _float_comparison(predicate).format(*(_float(operand, source) for operand in operands))
    if isinstance(op, arith.BitcastOp):
        return f"__builtin_bit_cast({type_name(result)}, {type_name(source)}({operands[0]}))"
    if name in _WRAPPING and isinstance(result, IndexType):
        first = (
            f"int64_t({operands[0]})"
            if _is_literal(operands[0]) and (name == "shli" or _is_literal(operands[1]))
            else operands[0]
        )
        return _WRAPPING[name].format(first, operands[1])
    if name in _WRAPPING:
        # Signed overflow is undefined in C++, where arith wraps.
        value = _WRAPPING[name].format(*(f"uint64_t({operand})" for operand in operands))
    elif name in _SIGNED:
        value = _SIGNED[name].format(*(_signed(operand, source) for operand in operands))
    elif name in _UNSIGNED:
        value = _UNSIGNED[name].format(*(_unsigned(operand, source) for operand in operands))
    elif name in _FLOAT:
        value = _FLOAT[name].format(*(_float(operand, source) for operand in operands))
    elif name in _CASTS:
        value = _signed(operands[0], source)
    else:
        raise Unsupported(op.name)
    if result == i1:
        return f"int64_t({value}) & 1"
    if result in (f16, bf16):
        value = f"float({value})"
    return value if source == result and (name in _SIGNED or result in (f32, f64)) else f"{type_name(result)}({value})"


def _is_literal(text: str) -> bool:
    return text.strip("(-)").isdigit()


def _signed(value: str, type: Attribute) -> str:
    return f"(-int({value}))" if type == i1 else value


def _unsigned(value: str, type: Attribute) -> str:
    return value if type == i1 else f"u{type_name(type).removeprefix('u')}({value})"


def _float(value: str, type: Attribute) -> str:
    """The scalar unit computes in f32."""
    return value if type in (f32, f64) else f"float({value})"


def _float_comparison(predicate: str) -> str:
    unordered = "({0} != {0} || {1} != {1})"
    special = {"false": "false", "true": "true", "uno": unordered, "ord": f"!{unordered}"}
    if predicate in special:
        return special[predicate]
    test = f"{{0}} {_COMPARISONS[predicate[1:]]} {{1}}"
    return f"{unordered} || {test}" if predicate.startswith("u") else f"!{unordered} && {test}"
