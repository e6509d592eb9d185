"""Pieces of custom syntax that several ops share."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

INDEX = IndexType()
Op = TypeVar("Op", bound=IRDLOperation)


def parse_as_defined(parser: Parser, otherwise: Attribute = INDEX) -> SSAValue:
    """An operand whose type the syntax leaves out. The verifier judges it, and gives the better message."""
    operand = parser.parse_unresolved_operand()
    defined = parser.ssa_values.get(operand.operand_name, ())
    return parser.resolve_operand(operand, defined[operand.index].type if operand.index < len(defined) else otherwise)


def parse_indices(parser: Parser) -> list[SSAValue]:
    """`[%i, %j]`"""
    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_as_defined(parser))


def print_indices(printer: Printer, values: Iterable[SSAValue]) -> None:
    with printer.in_square_brackets():
        printer.print_list(values, printer.print_operand)


def parse_typed_operands(parser: Parser, attributes: dict[str, Attribute]) -> list[SSAValue]:
    """`(%a, %b {attributes} : Ta, Tb)`, or several such groups in one pair of brackets."""
    values: list[SSAValue] = []
    parser.parse_punctuation("(")
    while not parser.parse_optional_punctuation(")"):
        untyped: list[UnresolvedOperand] = [parser.parse_unresolved_operand()]
        while parser.parse_optional_punctuation(",") and (operand := parser.parse_optional_unresolved_operand()):
            untyped.append(operand)
        attributes |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        for operand in untyped:
            if operand is not untyped[0]:
                parser.parse_punctuation(",", f" and the type of {operand.span.text}")
            values.append(parser.resolve_operand(operand, parser.parse_type()))
        attributes |= parser.parse_optional_attr_dict()
        parser.parse_optional_punctuation(",")
    return values


def print_typed_operands(
    printer: Printer, values: Sequence[SSAValue], attributes: Mapping[str, Attribute] | None = None, gap: str = ""
) -> None:
    with printer.in_parens():
        printer.print_list(values, printer.print_operand)
        if attributes:
            printer.print_string(gap)
            printer.print_op_attributes(attributes)
        printer.print_string(" : ")
        printer.print_list((value.type for value in values), printer.print_attribute)


def with_attributes(op: Op, attributes: Mapping[str, Attribute]) -> Op:
    """The text has one dictionary for both an op's properties and any other attributes."""
    inherent = op.get_irdl_definition().properties
    for name, attribute in attributes.items():
        if name not in inherent and "." not in name:
            # Other attributes are kept and ignored, which for a misspelt one would silently change the result.
            for meant in difflib.get_close_matches(name, inherent, n=1, cutoff=0.8):
                if meant.lower().replace("_", "") != name.lower().replace("_", ""):
                    raise VerifyException(f"{op.name} has no attribute {name}; did you mean {meant}?")
                name = meant
        (op.properties if name in inherent else op.attributes)[name] = attribute
    return op


def print_attributes(printer: Printer, op: Operation, *printed: str) -> None:
    """The dictionary of all that the syntax has not already `printed`."""
    printer.print_op_attributes(op.properties | op.attributes, reserved_attr_names=("operandSegmentSizes", *printed))


def parse_type_after(parser: Parser, punctuation: str) -> Attribute:
    parser.parse_characters(punctuation)
    return parser.parse_type()


def print_types(printer: Printer, source: Attribute, result: Attribute | None = None) -> None:
    """` : source`, or ` : source -> result`"""
    printer.print_string(" : ")
    printer.print_attribute(source)
    if result is not None:
        printer.print_string(" -> ")
        printer.print_attribute(result)


def parse_clauses(parser: Parser, *names: str) -> list[SSAValue | None]:
    """`name = %value` for each name in turn, all optional."""
    values: list[SSAValue | None] = []
    for name in names:
        present = parser.parse_optional_keyword(name) and parser.parse_punctuation("=")
        values.append(parse_as_defined(parser) if present else None)
    return values


def print_clauses(printer: Printer, **clauses: SSAValue | None) -> None:
    for name, value in clauses.items():
        if value is not None:
            printer.print_string(f" {name} = ")
            printer.print_operand(value)
