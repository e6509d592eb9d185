"""`pypto-order-phases`: sorts the body of a loop with matmuls into alternate phases of vector and cube work.

Each op goes into the first phase that has its operands, and values pass between phases through buffers. Left to
itself, fusion would compute a running maximum beside its last use, after the next matmul, and so chain each trip
to the end of the one before.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pypto
from pypto.lowering.analysis.accesses import root_of
from pypto.lowering.analysis.dependence import carried_buffers
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import Expr
from pypto.lowering.analysis.nesting import ops_in
from pypto.lowering.analysis.window import layout_source
from pypto.lowering.mixed.depths import depths
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import may_fail, tidy
from pypto.lowering.rewriting.parts import FREE

_COMPUTING = (pypto.TensorOp, pypto.TopKOp, pypto.WriteOp, scf.ForOp)
_UNSORTABLE = (pypto.StoreOp, pypto.StageOp, pypto.DeviceOp, pypto.LaunchOp, scf.WhileOp, func.CallOp)


class _Body:
    """The ops of a loop that compute or write, those in branches too, and the phase of each. A loop is one op."""

    def __init__(self, loop: scf.ForOp, indices: IndexAnalysis):
        self.loop, self._indices = loop, indices
        self._place = {op: position for position, op in enumerate(loop.body.walk())}
        self.ops = dict.fromkeys(_outside_loops(loop))
        self.work = [op for op in self.ops if isinstance(op, _COMPUTING) and not isinstance(op, FREE)]
        self._origin = cache(self._find_origin)
        self.inputs = {
            op: [v for nested in op.walk() for x in nested.operands if (v := self._origin(x)) is not None]
            for op in self.work
        }
        """The views and the results of other work that each takes."""
        flow: list[tuple[Operation, Operation]] = [
            (v.op, op) for op in self.work for v in self.inputs[op] if v.op in self.inputs
        ]
        memory = list(self._memory_edges(carried_buffers(loop, indices)))
        self.phase: dict[Operation, int] = depths({op: True in _core_kinds(op) for op in self.work}, flow + memory)
        self._delay_constants({op for edge in memory for op in edge})

    def _find_origin(self, value: SSAValue) -> OpResult | None:
        source = layout_source(value)[0]
        if not (pypto.is_tensor(value) and isinstance(source, OpResult) and source.op in self.ops):
            return None
        return None if isinstance(source.op, pypto.FullOp | pypto.IotaOp) else source

    def _memory_edges(self, carried: set[SSAValue]) -> Iterator[tuple[Operation, Operation]]:
        """A view is read again in each phase that uses it, so its users stand for it."""
        accesses: dict[SSAValue, list[tuple[Operation, Operation]]] = defaultdict(list)
        for op in self.work:
            for access in (*op.walk(), *(value.owner for value in self.inputs[op] if value.owner not in self.inputs)):
                if isinstance(access, pypto.ViewOp | pypto.TakeOp | pypto.WriteOp):
                    accesses[root_of(access.buffer)].append((access, op))
        for root, found in accesses.items():
            for (first, earlier), (second, later) in combinations(sorted(found, key=lambda a: self._place[a[0]]), 2):
                if isinstance(first, pypto.WriteOp) or isinstance(second, pypto.WriteOp):
                    yield earlier, later
                    if root in carried:
                        yield later, earlier

    def _delay_constants(self, ordered: set[Operation]) -> None:
        """What needs neither a product nor the loop's state, such as a mask, is best made where it is used."""
        constant: set[Operation] = set()
        for op in self.work:
            is_free = op not in ordered and not isinstance(op, pypto.MatmulOp | pypto.WriteOp | scf.ForOp)
            if is_free and all(value.owner in constant or value.owner not in self.inputs for value in self.inputs[op]):
                constant.add(op)
        first_use: dict[object, int] = {}
        for op in reversed(self.work):
            if op in constant and op in first_use:
                self.phase[op] = first_use[op] // 2 * 2
            for value in self.inputs[op]:
                first_use[value.owner] = min(first_use.get(value.owner, self.phase[op]), self.phase[op])

    def handed_on(self) -> list[SSAValue]:
        """The values that a later phase uses."""
        crossing = (
            value
            for op in self.work
            for value in self.inputs[op]
            if self.phase.get(value.op, math.inf) < self.phase[op]
        )
        return list(dict.fromkeys(crossing))

    def needs(self) -> dict[int, set[Operation]]:
        """For each phase: its work, the branches around that, and all that makes their operands, up to other work."""
        needed: dict[int, set[Operation]] = defaultdict(set)
        for work, phase in self.phase.items():
            pending = [work]
            while pending:
                if (op := pending.pop()) in needed[phase] or op not in self.ops:
                    continue
                needed[phase].add(op)
                if self.phase.get(op, phase) == phase:
                    inside = op.walk() if isinstance(op, scf.ForOp) else [op, *_yields(op)]
                    pending += (v.owner for x in inside for v in x.operands if isinstance(v.owner, Operation))
                    pending += filter(None, [op.parent_op()])
                else:
                    extents = (extent for result in op.results for extent in self._indices.extents(result))
                    sources = (variable.source for extent in extents for variable in extent.variables())
                    pending += (source.op for source in sources if isinstance(source, OpResult))
        return needed

    def gains_from_sorting(self) -> bool:
        vector_phases = {phase for phase in self.phase.values() if phase % 2 == 0}
        in_branch = any(isinstance(op, pypto.MatmulOp) and op.parent_op() is not self.loop for op in self.work)
        return len(vector_phases) > 1 or (bool(vector_phases) and in_branch)


def _outside_loops(op: Operation) -> Iterator[Operation]:
    """The ops in `op` and in its branches."""
    for nested in (nested for region in op.regions for nested in ops_in(region)):
        yield nested
        if isinstance(nested, scf.IfOp):
            yield from _outside_loops(nested)


def _yields(op: Operation) -> list[Operation]:
    return [nested for region in op.regions for nested in ops_in(region) if isinstance(nested, scf.YieldOp)]


def _core_kinds(op: Operation) -> set[bool]:
    """For each kind of core that `op` will need, whether it is the cube."""
    work = (x for x in op.walk() if isinstance(x, _COMPUTING) and not isinstance(x, (*FREE, scf.ForOp)))
    sources = (layout_source(x.source)[0].owner if isinstance(x, pypto.AssembleOp) else x for x in work)
    return {isinstance(source, pypto.MatmulOp) for source in sources}


def _is_sortable(loop: scf.ForOp) -> bool:
    ops = list(loop.body.walk())
    written = {root_of(op.buffer) for op in ops if isinstance(op, pypto.WriteOp)}
    return any(isinstance(op, pypto.MatmulOp) for op in ops) and not any(
        isinstance(op, _UNSORTABLE)
        or (op.regions and not isinstance(op, scf.IfOp | scf.ForOp))
        or (isinstance(op, scf.ForOp) and (bool(op.results) or len(_core_kinds(op)) > 1))
        or (isinstance(op, pypto.LoadOp) and root_of(op.buffer) in written)
        for op in ops
    )


@dataclass
class SortIntoPhases(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        indices = IndexAnalysis()
        if not _is_sortable(op) or not (body := _Body(op, indices)).gains_from_sorting():
            return
        block, handed_on = op.body.block, body.handed_on()
        nested = [a.result for a in body.ops if isinstance(a, pypto.AllocOp) and a.parent is not block]
        divides = any(may_fail(inner) for inner in body.ops if inner.parent is not block)
        shapes = {value: _outside_branches(indices.extents(value), block, divides) for value in (*handed_on, *nested)}
        if any(shapes[value] is None for value in handed_on) or any(shapes[a] != indices.extents(a) for a in nested):
            return
        *originals, terminator = block.ops
        builder = IRBuilder(rewriter, indices, op)
        with builder.at(InsertPoint.before(terminator)):
            buffers: dict[SSAValue, SSAValue] = {}
            for value, shape in shapes.items():
                assert shape is not None and isinstance(value.owner, Operation)
                builder.stand_for(value.owner)
                alloc = builder.emit(pypto.AllocOp(builder.sizes(shape), pypto.element_type(value)))
                alloc.attributes.update(value.owner.attributes if value in nested else {})
                buffers[value] = alloc.result
            moving = [x for x in originals if x.regions or isinstance(x, _COMPUTING)]
            for phase, needed in sorted(body.needs().items()):
                _Phase(body, phase, needed, buffers, builder).copy(moving, {})
        # All else of the original is then dead, but for the scalars and checks in its branches.
        for write in body.work:
            if isinstance(write, pypto.WriteOp | scf.ForOp):
                rewriter.erase(write)


def _outside_branches(extents: tuple[Expr, ...], block: Block, divides: bool) -> tuple[Expr, ...] | None:
    """Extents that are no smaller, and are known in `block` itself. A branch that `divides` may guard any of them."""

    def is_known(extent: Expr) -> bool:
        if divides:
            return extent.constant is not None
        sources = (v.source.owner for v in extent.variables() if isinstance(v.source, SSAValue))
        return not any(isinstance(op, Operation) and op.parent is not block and block.is_ancestor(op) for op in sources)

    if not all(is_known(extent) or math.isfinite(extent.upper_bound()) for extent in extents):
        return None
    return tuple(extent if is_known(extent) else Expr.of(int(extent.upper_bound())) for extent in extents)


@dataclass
class _Phase:
    body: _Body
    number: int
    needed: set[Operation]
    buffers: dict[SSAValue, SSAValue]
    """For the values that are handed on, and in place of the allocations in branches."""
    builder: IRBuilder

    def copy(self, ops: list[Operation], copies: dict[SSAValue, SSAValue]) -> None:
        """Emit this phase's share of `ops`."""
        builder = self.builder
        for op in ops:
            if op not in self.needed and not isinstance(op, scf.YieldOp):
                continue
            builder.stand_for(op)
            phase = self.body.phase.get(op, self.number)
            if isinstance(op, scf.IfOp):
                self._copy_branch(op, copies)
            elif isinstance(op, pypto.AllocOp):
                copies[op.result] = self.buffers[op.result]
            elif phase == self.number and not isinstance(op, pypto.CheckRangeOp):
                copy = builder.clone(op, copies)
                for old, new in zip(op.results, copy.results, strict=True):
                    if old in self.buffers:
                        builder.assemble(new, self.buffers[old])
            elif phase < self.number:
                for result in filter(self.buffers.__contains__, op.results):
                    copies[result] = self._read(result, copies)

    def _read(self, value: SSAValue, copies: dict[SSAValue, SSAValue]) -> SSAValue:
        indices = self.builder.indices
        renamed = {
            variable: indices.expr(copies[variable.source])
            for extent in indices.extents(value)
            for variable in extent.variables()
            if isinstance(variable.source, SSAValue) and variable.source in copies
        }
        return self.builder.view(self.buffers[value], None, [e.substitute(renamed) for e in indices.extents(value)])

    def _copy_branch(self, op: scf.IfOp, copies: dict[SSAValue, SSAValue]) -> None:
        arms = [Region([Block() for _ in region.blocks]) for region in op.regions]
        branch = self.builder.emit(scf.IfOp(copies.get(op.cond, op.cond), op.result_types, arms[0], arms[1]))
        if op.parent_op() is not self.body.loop:
            copies.update(zip(op.results, branch.results, strict=True))
        for old, new in zip(op.regions, arms, strict=True):
            for source, block in zip(old.blocks, new.blocks, strict=True):
                with self.builder.inside(block):
                    self.copy(list(source.ops), copies)


@dataclass(frozen=True)
class OrderPhasesPass(ModulePass):
    name = "pypto-order-phases"

    order_phases: bool = True
    """Without it, fusion sees each loop's body as it was written."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op) if self.order_phases else ():
            if PatternRewriteWalker(SortIntoPhases(), apply_recursively=False).rewrite_region(function.body):
                tidy(function)
