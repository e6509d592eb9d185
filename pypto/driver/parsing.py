"""Parses IR text so that every op, and every mistake, has a place in it."""

from __future__ import annotations

import difflib
import math
import re
from bisect import bisect_right
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, builtin, func, scf
from xdsl.dialects.builtin import FileLineColLoc, LocationAttr, ModuleOp, StringAttr
from xdsl.ir import Operation, TypeAttribute
from xdsl.parser import Parser, ParserState
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Input, Position, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from pypto.assembly import is_assembly, parse_assembly, translate
from pypto.dialects.annotations import location_attr, location_of, set_target
from pypto.dialects.arith_extras import IndexCastUIOp
from pypto.dialects.pto import PTO, Instruction, PtrType, TileBufType
from pypto.dialects.pypto import PYPTO
from pypto.driver import diagnostics
from pypto.driver.bounds import check_inlined_length, check_length
from pypto.driver.collector import collector_paused
from pypto.errors import CompileError, SourceLocation
from pypto.limits import FILE_BYTES, NESTING, OPS
from pypto.target import Target

_WIDEST_INTEGER = 128
_VISIBILITIES = (None, *map(StringAttr, ("public", "private", "nested")))
_LOCATION_ALIAS = re.compile(r"loc\((#[\w$.-]+)\)")
_LOCATION_RANGE = re.compile(r'loc\("([^"\n]*)":(\d+):(\d+) to \d*:\d+\)')
_BARE_TYPE = re.compile(r"<\s*(?:(?P<pointer>\w+\s*(?:,\s*gm\s*)?>)|loc\s*=|[a-z]+\s*,)")
_PLAIN_TYPE = re.compile(r"(?:!pto\.\w+|tensor|memref)<[\w ,=?]*>|(?:index|[if]\d+)(?![\w$.<])")
_MULTI_DEVICE = re.compile(r"pto\.(comm\.|t(put|get|notify|wait|test|broadcast|reduce)(_async)?$)")


def new_context() -> Context:
    """A context with the dialects that programs are made of."""
    context = Context()
    for dialect in (builtin.Builtin, func.Func, arith.Arith, scf.Scf, PYPTO, PTO):
        context.load_dialect(dialect)
    return context


@collector_paused()
@diagnostics.without_ir_dumps()
def parse_module(
    text: str,
    name: str = "<text>",
    *,
    target: Target | None = None,
    context: Context | None = None,
    implicit_module: bool = True,
    verify: bool = True,
) -> ModuleOp:
    """The verified module, for `target` if given. An op without a `loc(...)` is located in the text."""
    if is_assembly(text):
        module = translate(parse_assembly(text, name), target)
        if verify:
            diagnostics.verify(module)
        return module
    check_length(text, name)
    parser = _LocatingParser(context or new_context(), text, name)
    module = parser.parse_or_report(implicit_module)
    if location_of(module) is None:
        module.location = location_attr(SourceLocation(name, 1, 1))
    if (arch := module.attributes.get("pto.target_arch")) not in (None, *map(StringAttr, ("a2a3", "a2", "a3", "a5"))):
        raise CompileError(f'pto.target_arch is "a2a3", "a3" or "a5", not {arch}', location_of(module))
    if target is not None:
        set_target(module, target)
    if verify:
        diagnostics.verify(module)
        check_inlined_length(module)
    # Only now, since a malformed op is a fault of this text, wherever it claims to come from.
    for op, location in parser.stated_locations.items():
        op.location = location
    return module


class ProgramSyntaxError(CompileError):
    """The text is not IR."""


class _Lexer(MLIRLexer):
    """Lets names and strings be in any script."""

    _whitespace_regex = re.compile(r"(?://[^\n]*|[\s\ufeff\u200b]+)*")
    _suffix_id = re.compile(r"[0-9]+|[\w$.-]+")
    bare_identifier_suffix_regex = re.compile(r"[\w$.]*")
    # Possessive, since xDSL's own pattern takes exponential time to give up on an unclosed string.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')

    def _lex_string_literal(self, start_pos: Position) -> MLIRToken:
        token = super()._lex_string_literal(start_pos)
        if token.kind is MLIRTokenKind.BYTES_LIT and isinstance(token.span, StringLiteral):
            # The printer escapes all but ASCII, and xDSL would read that back as bytes.
            contents = token.span.bytes_contents
            if contents.decode(errors="ignore").encode() == contents:
                return Token(MLIRTokenKind.STRING_LIT, token.span)
        return token


class _LocatingParser(Parser):
    def __init__(self, context: Context, text: str, name: str):
        super().__init__(context, "", name)
        self._source = Input(text, name)
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._op_start = self._constant_bytes = 0
        # A function stands around the outermost loop, and an op within the innermost.
        self._ops_left, self._levels_left = OPS.most, NESTING.most + 2
        self._known_types: dict[str, TypeAttribute] = {}
        self.stated_locations: dict[Operation, LocationAttr] = {}

    def parse_or_report(self, implicit_module: bool) -> ModuleOp:
        try:
            self._parser_state = ParserState(_Lexer(self._source))
            if self._current_token.kind is MLIRTokenKind.EOF:
                self.raise_error("there is no program here")
            return self.parse_module(implicit_module)
        except ParseError as error:
            message, position = self._explain(error)
        except RecursionError:
            raise NESTING.error("this attribute or region", self._locate(self._op_start)) from None
        except DiagnosticException as error:
            message, position = str(error), self._op_start
        except (ArithmeticError, AssertionError, LookupError, NotImplementedError, TypeError, ValueError) as error:
            message, position = f"this op is malformed: {error or type(error).__name__}", self._op_start
        raise ProgramSyntaxError(message, self._locate(position))

    def _explain(self, error: ParseError) -> tuple[str, Position]:
        if error.msg.startswith("values used but not defined"):
            name = next(iter(self.forward_ssa_references))
            forward = next(iter(self.forward_ssa_references[name].values()))
            user = next((use.operation.location for use in forward.uses), None)
            start = self._line_starts[user.line.data - 1] if isinstance(user, FileLineColLoc) else 0
            use = re.compile(rf"%{re.escape(name)}(?![\w$.-])").search(self._source.content, start)
            return f"%{name} is not defined here", use.start() if use else start
        if error.span.start >= len(self._source.content.rstrip()) > 0:
            return f"the text ends too early: {error.msg}", len(self._source.content.rstrip())
        if error.msg.endswith("before closing string literal."):
            return "this string is not closed on its line, or holds an unknown escape", error.span.start
        if error.msg.startswith("Expected suffix identifier"):
            return f"a name must follow {error.span.text[:1]}", error.span.start
        if error.msg.startswith("Unexpected character"):
            return f"unexpected character {error.span.text!r}", error.span.start
        return error.msg, error.span.start

    def _locate(self, position: Position) -> SourceLocation:
        line = bisect_right(self._line_starts, position)
        return SourceLocation(self._source.name, line, position - self._line_starts[line - 1] + 1)

    def parse_operation(self) -> Operation:
        start = self._op_start = self.pos
        self._ops_left -= 1
        levels = "module" not in self._current_token.text or self._current_token.kind is MLIRTokenKind.PERCENT_IDENT
        self._levels_left -= levels
        if self._ops_left < 0 or self._levels_left < 0:
            raise (OPS if self._ops_left < 0 else NESTING).error("this program", self._locate(start))
        op = super().parse_operation()
        self._levels_left += levels
        if isinstance(op, Instruction):
            # MLIR's generic form counts optional operands, which here follow from their number.
            op.properties.pop("operandSegmentSizes", None)
        if isinstance(op, func.FuncOp) and op.sym_visibility not in _VISIBILITIES:
            self.raise_error('a function is "public", "private" or "nested"', start)
        if isinstance(op.location, FileLineColLoc):
            self.stated_locations[op] = op.location
        op.location = location_attr(self._locate(start))
        return op

    def parse_optional_type(self) -> TypeAttribute | None:
        # A file spells a few long types thousands of times, and lexing those is much of the cost of parsing.
        if (spelling := _PLAIN_TYPE.match(self._source.content, self.pos)) is None:
            return super().parse_optional_type()
        if (known := self._known_types.get(spelling[0])) is not None:
            self._resume_from(spelling.end())
        elif (known := super().parse_optional_type()) is not None:
            self._known_types[spelling[0]] = known
        return known

    def parse_type(self) -> TypeAttribute:
        # Where an op admits only a pointer or only a tile, MLIR prints the type without its name.
        if self._current_token.kind is MLIRTokenKind.LESS and (
            bare := _BARE_TYPE.match(self._source.content, self.pos)
        ):
            return (
                PtrType.new(PtrType.parse_parameters(self))
                if bare["pointer"]
                else TileBufType(TileBufType.parse_parameter(self))
            )
        return super().parse_type()

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        start, found = self.pos, super()._parse_optional_integer_or_float_type()
        # Checking a value against its type computes 2 to the power of the width.
        if isinstance(found, builtin.IntegerType) and found.bitwidth > _WIDEST_INTEGER:
            self.raise_error(f"an integer type has at most {_WIDEST_INTEGER} bits", start)
        return found

    def _parse_dense_literal_type(self) -> Any:
        # A splat is a few characters in the text, and is stored in full.
        found = super()._parse_dense_literal_type()
        self._constant_bytes += _WIDEST_INTEGER // 8 * math.prod(found.get_shape())
        FILE_BYTES.check(self._constant_bytes, "with its splats expanded, this text", self._locate(self._op_start))
        return found

    def parse_optional_location(self) -> LocationAttr | None:
        # MLIR prints location aliases after their uses, where xDSL does not look.
        alias = _LOCATION_ALIAS.match(self._source.content, self.pos)
        if alias and alias[1] not in self.attribute_aliases:
            self._resume_from(alias.end())
            return None
        # It also prints ranges, of which the start is enough.
        if span := _LOCATION_RANGE.match(self._source.content, self.pos):
            self._resume_from(span.end())
            return location_attr(SourceLocation(span[1], int(span[2]), int(span[3])))
        return super().parse_optional_location()

    def _get_op_by_name(self, name: str) -> type[Operation]:
        if op_type := self.ctx.get_optional_op(name, dialect_stack=self._parser_state.dialect_stack):
            return op_type
        if name == IndexCastUIOp.name:
            return IndexCastUIOp
        position = self._source.content.find(name, self._op_start)
        if _MULTI_DEVICE.match(name):
            self.raise_error(f"{name} communicates between devices, which is not supported", position)
        close = difflib.get_close_matches(name, [op.name for op in self.ctx.loaded_ops], n=1, cutoff=0.8)
        self.raise_error(f"there is no op {name}" + "".join(f"; did you mean {other}?" for other in close), position)
