"""The device functions as text for the vendor's assembler, in the syntax of its version 0.27."""

from __future__ import annotations

import io

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import IndexType, IntegerAttr, ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.printer import Printer
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator

from pypto.backend.aliases import redeclare
from pypto.backend.identifiers import stem
from pypto.backend.preparation import launchable, prepare
from pypto.dialects import pto
from pypto.dialects.annotations import NAME, location_of
from pypto.errors import CompileError
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.insert_sync import InsertSyncPass

_LATER_OPS = (pto.SyncAllOp, pto.DeclareLocalArrayOp)
_LATER_HINTS = ("precisionType", "accPhase")


def emit_pto(module: ModuleOp) -> str:
    module = prepare(module)
    _replace_unit_flags(module)
    for entry in launchable(module):
        entry.attributes[pto.ENTRY] = UnitAttr()
        _drain_before_return(entry)
    for host in host_functions(module):
        Rewriter.erase_op(host)
    module.attributes["pto.target_arch"] = StringAttr(pto.arch_of(module))
    for op in list(module.walk()):
        _simplify_names(op)
        for key in [key for key in (*op.attributes, *op.properties) if key.startswith("pypto.") or key in _LATER_HINTS]:
            (op.attributes if key in op.attributes else op.properties).pop(key)
        _respell(op)
    text = io.StringIO()
    Printer(text).print_op(module)
    return text.getvalue().removeprefix("builtin.") + "\n"


def _replace_unit_flags(module: ModuleOp) -> None:
    """This version has no phases on products, so ordinary flags have to order them and their stores."""
    phased = [op for op in module.walk() if isinstance(op, pto.Product | pto.Store) and op.unit_flag]
    if any(isinstance(op, pto.Product) for op in phased):
        for op in phased:
            op.phase = None
        InsertSyncPass().apply(Context(), module)


def _drain_before_return(entry: func.FuncOp) -> None:
    """The assembler adds this barrier only when it places the sync itself."""
    end = entry.body.blocks[-1].last_op
    assert end is not None
    if not (isinstance(last := end.prev_op, pto.BarrierOp) and last.pipe.data is pto.Pipe.ALL):
        Rewriter.insert_op(pto.BarrierOp(pto.Pipe.ALL), InsertPoint.before(end))


def _simplify_names(op: Operation) -> None:
    if isinstance(name := op.attributes.get(NAME), StringAttr) and op.results:
        op.results[0].name_hint = stem(name.data, "t")
    for value in (*op.results, *(arg for region in op.regions for block in region.blocks for arg in block.args)):
        if value.name_hint and not value.name_hint.isascii():
            value.name_hint = stem(value.name_hint, "v")


def _respell(op: Operation) -> None:
    """Say what later versions added in the older terms, where there are any."""
    if isinstance(op, _LATER_OPS):
        raise _unspellable(op, op.name)
    if isinstance(op, pto.TileAlias) and redeclare(op):
        return
    if isinstance(op, pto.TRowExpandAddOp) and op.tmp is not None:
        op.operands = [op.lhs, op.rhs, op.dst]
    elif isinstance(op, pto.SubTile) and (op.valid or not op.implies_result()):
        _respell_part(op)
    elif isinstance(op, pto.QueueOp | pto.InitializePipe):
        _respell_queue(op)


def _respell_queue(op: pto.QueueOp | pto.InitializePipe) -> None:
    if op.id.value.data:
        raise _unspellable(op, "a second queue")
    op.properties.pop("id", None)
    if isinstance(op, pto.InitializePipe):
        slots = op.slots
        op.properties.pop("slot_num", None)
        if op.slots != slots:
            raise _unspellable(op, f"a queue of {slots} slots")
        return
    if op.split.value.data > 2:
        raise _unspellable(op, "a split of an odd extent")
    op.properties["split"] = IntegerAttr(op.split.value.data, 64)
    if isinstance(op, pto.Pop) and op.valid:
        if op.result.type.valid == (None, None):
            Rewriter.insert_op(pto.SetValidShapeOp(op.result, *op.valid), InsertPoint.after(op))
        elif None in op.result.type.valid:
            raise _unspellable(op, "a popped tile with one run-time extent")
        op.operands = []


def _respell_part(op: pto.SubTile) -> None:
    """`pto.subset` infers its type, so a valid region of the part's own has to be set afterwards."""
    wanted = op.result.type
    ops: list[Operation] = [subset := pto.SubsetOp(op.source, op.row, op.col, op.sizes)]
    if op.valid or subset.result.type.valid != wanted.valid:
        if (whole := pto.tile_type(op.source)).valid != (None, None):
            ops.insert(0, dynamic := pto.TReshapeOp(op.source, whole.replace(valid=(None, None))))
            subset.drop_all_references()
            ops[1] = subset = pto.SubsetOp(dynamic.result, op.row, op.col, op.sizes)
        extents: list[SSAValue] = list(op.valid)
        if not extents and None not in wanted.valid:
            constants = [arith.ConstantOp(IntegerAttr(extent or 0, IndexType())) for extent in wanted.valid]
            ops, extents = [*constants, *ops], [constant.result for constant in constants]
        if extents:
            ops.append(pto.SetValidShapeOp(subset.result, *extents))
    typed_users = (
        use.operation for use in op.result.uses if use.operation.regions or use.operation.has_trait(IsTerminator)
    )
    if subset.result.type != wanted and next(typed_users, None):
        raise _unspellable(op, "a part of a tile that has its own valid region and is carried by a loop or branch")
    subset.result.name_hint = op.result.name_hint
    Rewriter.replace_op(op, ops, [subset.result])


def _unspellable(op: Operation, what: str) -> CompileError:
    return CompileError(f"the assembler's 0.27 syntax cannot express {what}; emit cpp instead", location_of(op))
