"""Plans a device function for one kind of core: its control flow, and which way each other op goes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from pypto.backend.fast.cores import Kinds
from pypto.backend.fast.memory import Floorplan
from pypto.backend.fast.native.machine import Machine
from pypto.backend.fast.native.planning.arith import plan_arith
from pypto.backend.fast.native.planning.calls import plan_call
from pypto.backend.fast.native.planning.declarations import Declarations, atoms_of
from pypto.backend.fast.native.planning.forwarding import Forwarding
from pypto.backend.fast.native.planning.fusion import Fusion
from pypto.backend.fast.native.planning.liveness import Liveness
from pypto.backend.fast.native.planning.places import NotNative, Places
from pypto.backend.fast.native.planning.pointwise import Formula
from pypto.backend.fast.native.planning.scalars import Scalars
from pypto.backend.fast.native.planning.steps import (
    MOST,
    Address,
    Assign,
    Atom,
    Branch,
    Call,
    Invocation,
    Occurrence,
    Planned,
    Repeat,
    bounds,
    from_word,
    to_word,
)
from pypto.backend.fast.native.routines.small import Semaphore
from pypto.backend.fast.runners import Runners
from pypto.backend.fast.source import Unsupported, callee_of, runs_on
from pypto.dialects import pto, pypto
from pypto.dialects.elements import is_float
from pypto.errors import PyptoError
from pypto.interpreter.base import is_arithmetic
from pypto.interpreter.instructions import crosses_cores
from pypto.interpreter.launch import MOST_BLOCKS
from pypto.limits import WHILE_TRIPS

_MOST_CALLS_DEEP = 16


class Setting(NamedTuple):
    runners: Runners
    floorplan: Floorplan
    machine: Machine
    kinds: Kinds
    origins: Sequence[int]
    """For each argument, the first that is the same memory."""


class Plan:
    """The first slots are set before a core runs."""

    def __init__(self, function: func.FuncOp, kind: pto.KernelKind | None, setting: Setting):
        self._s = s = Scalars()
        self.arena, self.fuel, self.counters, self.signals = (s.slot() for _ in range(4))
        self.block, self.blocks, self.member = s.slot(0, MOST_BLOCKS), s.slot(1, MOST_BLOCKS), s.slot(0, 2)
        self._kind, self._setting, self._depth = kind, setting, 0
        self._declarations = Declarations(s, setting.runners.target)
        self.parameters = [
            self._parameter(parameter.type, setting.origins[parameter.index]) for parameter in function.args
        ]
        self._values: dict[SSAValue, Any] = {}
        self._region(function.body, self.parameters)
        self.steps = s.steps
        s.forget()
        if kind is not pto.KernelKind.VECTOR:
            Forwarding(s).apply(self.steps)
        Liveness().mark(self.steps, frozenset())
        Fusion(s).apply(self.steps)
        self.slots = s.count

    def _parameter(self, type: Attribute, origin: int) -> Atom | Address:
        s = self._s
        return Address(origin, s.slot(), s.slot(0, MOST), s.slot()) if isinstance(type, pto.PtrType) else s.slot()

    def _region(self, region: Region, arguments: Sequence[Planned] = ()) -> list[Any]:
        """Gives what it yields."""
        if not region.blocks:
            return []
        if len(region.blocks) > 1:
            raise Unsupported("it branches between blocks")
        values = self._values
        values.update(zip(region.block.args, arguments, strict=True))
        for op in region.block.ops:
            operands = [values[operand] for operand in op.operands]
            if op.next_op is None and op.has_trait(IsTerminator):
                return operands
            results = self._control_flow(op, operands) if op.regions else self._op(op, operands)
            for result, value in zip(op.results, results, strict=True):
                values[result] = self._declarations.ready_for_uses(result, value)
        return []

    def _op(self, op: Operation, operands: list[Any]) -> Sequence[Planned | None]:
        s, setting = self._s, self._setting
        if isinstance(op, pto.PipePair | pto.BarrierOp):
            return ()
        if isinstance(op, func.CallOp):
            return self._inline(op, operands)
        if isinstance(op, pto.CoreQuery):
            return [self._query(op)]
        occurrence = Occurrence(op, operands)
        if (declared := self._declarations.plan(occurrence)) is not None:
            return declared
        if is_arithmetic(op):
            if (result := self._arithmetic(op, operands)) is not None:
                return [result]
        elif isinstance(op, pypto.CheckRangeOp):
            start, size, extent = operands
            is_inside = s.all(s.at_most(size, extent), s.within(start, s.sub(extent, size)))
            self._declarations.guard(occurrence, s.either(s.at_most(size, 0), is_inside))
            return ()
        results = [self._declarations.fresh(result) for result in op.results]
        occurrence = occurrence._replace(results=results)
        with suppress(NotNative):
            s.steps.append(self._native_step(occurrence))
            return results
        if setting.runners.prepare(op) is not None:
            s.steps.append(Call([occurrence], touches_memory=op.dialect_name() != "arith"))
        return results

    def _native_step(self, occurrence: Occurrence) -> object:
        op, (runners, floorplan, machine, kinds, _) = occurrence.op, self._setting
        if isinstance(op, pto.Semaphore) and len(kinds) > 1:
            number = occurrence.operands[0] if op.event is None else op.event.value.data
            routine = Semaphore(isinstance(op, pto.SyncSetOp), self._kind is kinds[0], runners.target.arch == "a5")
            work = [Invocation(routine, (self.signals, self.member, number))]
            return Call([occurrence], self._s.within(number, routine.count - 1), work, waits=not routine.sets)
        if isinstance(op, pto.Instruction) and crosses_cores(op) and len(kinds) > 1:
            raise NotNative
        if isinstance(op, pto.Instruction) and op.writes() and not isinstance(op, pto.ScalarAccess | pto.QueueOp):
            with suppress(NotNative):
                return Formula(occurrence, Places(self._s, self.arena, floorplan.starts), machine).step()
        return plan_call(occurrence, Places(self._s, self.arena, floorplan.starts), machine, floorplan.sizes)

    def _arithmetic(self, op: Operation, operands: list[Any]) -> Planned | None:
        if isinstance(op, arith.SelectOp):
            condition, a, b = operands
            if isinstance(a, Atom):
                return self._s.select(condition, a, b)
            result = self._declarations.carrier(op.result)
            pairs = zip(self._declarations.passed([a], [result]), self._declarations.passed([b], [result]), strict=True)
            self._s.steps.append(Assign(atoms_of([result]), [self._s.select(condition, *pair) for pair in pairs]))
            return result
        if not all(_is_number(value.type) for value in (*op.operands, *op.results)):
            raise Unsupported(f"{op.name} is not on numbers of up to 64 bits")
        if len(op.results) != 1 or (action := self._setting.runners.prepare(op)) is None:
            return None
        if not all(isinstance(operand, int) for operand in operands):
            return plan_arith(self._s, op, operands)
        with suppress(PyptoError):
            return to_word(action.run(*map(from_word, operands, op.operand_types)), op.results[0].type)
        return None

    def _query(self, op: pto.CoreQuery) -> Atom:
        vector_cores = len(self._setting.kinds) - 1 if self._kind is pto.KernelKind.VECTOR else 0
        if isinstance(op, pto.GetSubBlockIdxOp):
            return self._s.max(self._s.sub(self.member, 1), 0) if vector_cores else 0
        if isinstance(op, pto.GetSubBlockNumOp):
            return vector_cores or 1
        return self.block if isinstance(op, pto.GetBlockIdxOp) else self.blocks

    def _inline(self, op: func.CallOp, operands: list[Any]) -> Sequence[Planned | None]:
        if not runs_on(callee := callee_of(op), self._kind):
            return [self._declarations.fresh(result) for result in op.results]
        if self._depth == _MOST_CALLS_DEEP:
            raise Unsupported("its calls nest too deeply")
        self._depth += 1
        results = self._region(callee.body, operands)
        self._depth -= 1
        return results

    def _assign(self, carriers: Sequence[Planned], values: Sequence[Planned]) -> None:
        if carriers:
            self._s.steps.append(Assign(atoms_of(carriers), self._declarations.passed(values, carriers)))

    def _control_flow(self, op: Operation, operands: list[Any]) -> Sequence[Planned]:
        match op:
            case scf.ForOp():
                return self._for(op, *operands)
            case scf.WhileOp():
                return self._while(op, operands)
            case scf.IfOp():
                return self._choice(op, [operands[0]], op.regions)
            case scf.IndexSwitchOp():
                conditions = [self._s.equal(operands[0], int(case)) for case in op.cases.get_values()]
                return self._choice(op, conditions, [*op.case_regions, op.default_region])
            case scf.ExecuteRegionOp():
                return self._region(op.region)
            case pto.Section():
                return self._region(op.body) if op.kind is self._kind else ()
        raise Unsupported(f"there is no code for {op.name}")

    def _choice(self, op: Operation, conditions: Sequence[Atom], regions: Sequence[Region]) -> Sequence[Planned]:
        if not conditions or isinstance(conditions[0], int):
            return (
                self._region(regions[0])
                if not conditions or conditions[0]
                else self._choice(op, conditions[1:], regions[1:])
            )
        results, branch = [self._declarations.carrier(result) for result in op.results], Branch(conditions[0], [], [])
        with self._s.nested(branch.then):
            self._assign(results, self._region(regions[0]))
        with self._s.nested(branch.otherwise):
            self._assign(results, self._choice(op, conditions[1:], regions[1:]))
        if branch.then or branch.otherwise:
            self._s.steps.append(branch)
        return results

    def _for(self, op: scf.ForOp, start: Atom, stop: Atom, step: Atom, *initial: Planned) -> Sequence[Planned]:
        s = self._s
        self._declarations.guard(Occurrence(op, [start, stop, step, *initial]), s.at_most(1, step))
        loop = Repeat(s.count)
        counter, carried = s.slot(), [self._declarations.carrier(result) for result in op.results]
        self._assign([counter, *carried], [start, *initial])
        with s.nested(loop.head):
            loop.condition = s.apply("slt", counter, stop, range=(0, 1))
        low, high = bounds(start)[0], bounds(stop)[1] - 1
        counter.low, counter.high = low, max(low, high)
        with s.nested(loop.body):
            yielded = self._region(op.body, [counter if low < high else low, *carried])
            # Stopping short keeps the sum from wrapping around.
            if counter.high + bounds(step)[1] > MOST:
                step = s.select(s.apply("ult", step, left := s.apply("sub", stop, counter), range=(0, 1)), step, left)
            self._assign([counter, *carried], [s.apply("add", counter, step), *yielded])
        s.steps.append(loop)
        return carried

    def _while(self, op: scf.WhileOp, initial: Sequence[Planned]) -> Sequence[Planned]:
        s, declarations = self._s, self._declarations
        loop = Repeat(s.count)
        carried = [declarations.carrier(argument) for argument in op.before_region.block.args]
        results = [declarations.carrier(result) for result in op.results]
        trips = s.slot()
        self._assign([trips, *carried], [0, *initial])
        with s.nested(loop.head):
            loop.condition, *passed = self._region(op.before_region, carried)
            self._assign(results, passed)
        with s.nested(loop.body):
            yielded = self._region(op.after_region, results)
            declarations.guard(Occurrence(op, initial), s.at_most(trips, min(WHILE_TRIPS.most, MOST) - 1))
            self._assign([trips, *carried], [s.add(trips, 1), *yielded])
        s.steps.append(loop)
        return results


def _is_number(type: Attribute) -> bool:
    return isinstance(type, IndexType) or is_float(type) or (isinstance(type, IntegerType) and type.bitwidth <= 64)
