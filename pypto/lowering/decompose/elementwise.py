"""Widens elementwise ops, or expands them by the formula for their type."""

from __future__ import annotations

from xdsl.dialects.builtin import f32, f64, i1
from xdsl.ir import Attribute, Operation
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import location_of
from pypto.dialects.elements import f8e8m0, is_float, is_unsigned, size_of
from pypto.errors import CompileError
from pypto.lowering.analysis.instruction_table import Strategy, strategy, widened_type
from pypto.lowering.decompose import exponential, floats, integers, long_integers, powers, trigonometric
from pypto.lowering.decompose.casts import expand_cast
from pypto.lowering.decompose.pattern import Decomposition, replace
from pypto.lowering.decompose.terms import Expansions, Term, apply, compare, where
from pypto.lowering.rewriting.builder import IRBuilder

_FLOAT_EXPANSIONS = floats.EXPANSIONS | exponential.EXPANSIONS | powers.EXPANSIONS | trigonometric.EXPANSIONS


def require_arithmetic(op: Operation, element: Attribute, arch: str) -> None:
    """Refuse a float type that the target can move but not even convert."""
    if element == f64:
        message = "no target computes with DT_DOUBLE; convert the tensor to DT_FP32 before passing it in"
        raise CompileError(message, location_of(op))
    if is_float(element) and not (arch == "a5" if element == f8e8m0 else pto.TCvtOp.converts(element, f32, arch)):
        message = f"{arch} cannot convert or compute with {element}; compile for the a5 target"
        raise CompileError(message, location_of(op))


class DecomposeElementwise(Decomposition):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.ElementwiseOp, rewriter: PatternRewriter, /) -> None:
        chosen = strategy(op, self.target.arch)
        if chosen not in (Strategy.WIDENED, Strategy.COMPOSITE):
            return
        for element in (op.operand_element, pypto.element_type(op.result)):
            require_arithmetic(op, element, self.target.arch)
        operands = _operands(op, self.builder(op, rewriter))
        replace(rewriter, op, _widen(op, operands) if chosen == Strategy.WIDENED else _expand(op, operands))


def _operands(op: pypto.ElementwiseOp, builder: IRBuilder) -> list[Term]:
    model = next(filter(pypto.is_tensor, op.operands))
    return [
        Term.of(builder, value) if pypto.is_tensor(value) else Term(builder, value, op.operand_element, model)
        for value in op.operands
    ]


def _widen(op: pypto.ElementwiseOp, operands: list[Term]) -> Term:
    wide = widened_type(op, op.operand_element)
    widened = {term.value: term for term in operands[-len(op.data) :]}
    widened = {value: term.cast(wide) for value, term in widened.items()}
    data = [widened[value] for value in op.data]
    if isinstance(op, pypto.CompareOp):
        return compare(op.predicate.data, data[0], data[1])
    result = where(operands[0], data[0], data[1]) if isinstance(op, pypto.WhereOp) else apply(type(op), *data)
    return result.cast(pypto.element_type(op.result))


def _expand(op: pypto.ElementwiseOp, operands: list[Term]) -> Term:
    element = op.operand_element
    if isinstance(op, pypto.CastOp):
        return expand_cast(operands[0], pypto.element_type(op.result), op.rounding.data, op.saturate is not None)
    if isinstance(op, pypto.CompareOp):
        expand = long_integers.compare_long if size_of(element) == 8 else integers.compare_words
        return expand(op.predicate.data, *operands)
    return _expansions(element)[type(op)](*operands)


def _expansions(element: Attribute) -> Expansions:
    if is_float(element):
        return _FLOAT_EXPANSIONS
    if element == i1:
        return {pypto.NotOp: lambda x: x ^ 1}
    if size_of(element) == 8:
        return integers.ANY_WIDTH | long_integers.EXPANSIONS
    return integers.ANY_WIDTH | (integers.UNSIGNED_WORDS if is_unsigned(element) else integers.SIGNED_WORDS)
