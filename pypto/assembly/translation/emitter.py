"""Collects the code of the cube core and of the vector core, and orders the two where they meet in GM."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.builder import Builder
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import ArrayAttr, MemRefType, ModuleOp, StringAttr, UnitAttr, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir import Region as Body
from xdsl.rewriter import InsertPoint

from pypto.assembly.memory import Buffer, label
from pypto.dialects import pto, pypto
from pypto.dialects.annotations import ARGUMENT_NAMES, HOST, NAME, location_attr, set_target
from pypto.dialects.elements import size_of
from pypto.errors import SourceLocation
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.scheduling.lifetimes import release
from pypto.target import Target

_SEMAPHORES = {pto.Pipe.MTE2: 0, pto.Pipe.MTE3: 1, pto.Pipe.FIX: 2}
"""One for each pipe that touches GM. The cube core's come after the vector core's."""
_MOST_UNANSWERED = 8
"""A semaphore's counter is small, so a core may signal only so often without hearing back."""


@dataclass(eq=False)
class Pointer:
    """An argument of the device function: one of the user's buffers, or workspace."""

    name: str
    value: SSAValue
    size: int
    """In elements."""

    @property
    def element(self) -> Attribute:
        return pto.element_type(self.value)


class Region(NamedTuple):
    """Dense data in GM, `offset` bytes into a buffer."""

    pointer: Pointer
    offset: int = 0

    def after(self, size_bytes: int) -> Region:
        return Region(self.pointer, self.offset + size_bytes)


@dataclass(eq=False)
class _Core:
    kind: pto.KernelKind
    block: Block = field(default_factory=Block)
    unannounced: dict[pto.Pipe, dict[Pointer, bool]] = field(default_factory=dict)
    """What each pipe has touched, and whether it wrote, since the other core last waited for it."""
    unanswered: int = 0
    releases: list[int] = field(default_factory=list)
    aliases: dict[object, SSAValue] = field(default_factory=dict)


class Emitter:
    def __init__(self, target: Target, location: SourceLocation):
        self.target = target
        self._home = self._location = location_attr(location)
        self._body = Block()
        self._prologue = IRBuilder(Builder(InsertPoint.at_end(self._body)), IndexAnalysis())
        self._cube, self._vector = _Core(pto.KernelKind.CUBE), _Core(pto.KernelKind.VECTOR)
        self._parameters: list[Pointer] = []
        self._workspace: dict[object, Pointer] = {}
        self._views: dict[object, SSAValue] = {}
        self._indices: dict[int, SSAValue] = {}

    def move_to(self, location: SourceLocation) -> None:
        """Locate the following ops there."""
        self._location = self._prologue.location = location_attr(location)

    # Scalars and tiles

    def index(self, number: int) -> SSAValue:
        return self._indices.get(number) or self._indices.setdefault(number, self._prologue.index(number))

    def scalar(self, number: float, element: Attribute) -> SSAValue:
        return self._prologue.scalar(number, element)

    def declare(self, type: pto.TileBufType, name: str = "staging") -> SSAValue:
        op = pto.AllocTileOp(type)
        op.attributes[NAME] = StringAttr(name)
        op.result.name_hint = _hint(name)
        core = self._core_of(op.result)
        while core.releases:
            release(core.releases.pop(), before=op)
        return self._append(core, op).results[0]

    def release(self, tile: SSAValue, key: int) -> None:
        """End the hold on `tile`, as of the next declaration on its core."""
        self._core_of(tile).releases.append(key)

    def reshape(self, tile: SSAValue, type: pto.TileBufType) -> SSAValue:
        """The leading bytes of `tile`, as `type`."""
        core = self._core_of(tile)
        if type != tile.type and (tile, type) not in core.aliases:
            alias = pto.TReshapeOp if type.element_type == pto.element_type(tile) else pto.BitcastOp
            core.aliases[tile, type] = self._append(core, alias(tile, type)).results[0]
        return core.aliases.get((tile, type), tile)

    def rows(self, tile: SSAValue, first: int, count: int, cols: int | None = None) -> SSAValue:
        """Some rows of a vec tile, with their first `cols` columns valid."""
        whole = pto.tile_type(tile)
        return self.part(tile, first, 0, whole.replace(rows=count, valid=(count, cols or whole.valid[1])))

    def part(self, tile: SSAValue, row: int, col: int, type: pto.TileBufType) -> SSAValue:
        """Whole rows of a vec tile, or a stretch of its only row."""
        if row == col == 0:
            return self.reshape(tile, type)
        part = pto.SubsetOp(tile, self.index(row), self.index(col), type.shape, type=type)
        return self._append(self._vector, part).results[0]

    def run(self, instruction: pto.Instruction) -> None:
        self._append(self._cube if instruction.core() is pto.KernelKind.CUBE else self._vector, instruction)

    def check_indices(self, indices: SSAValue, extent: int, subject: str) -> None:
        self._append(self._vector, pypto.CheckIndicesOp(indices, self.index(extent), subject))

    def barrier(self) -> None:
        for core in (self._cube, self._vector):
            if core.block.last_op is not None and not isinstance(core.block.last_op, pto.BarrierOp):
                self._append(core, pto.BarrierOp(pto.Pipe.ALL))

    def _core_of(self, tile: SSAValue) -> _Core:
        return self._vector if pto.tile_type(tile).space is pto.Space.VEC else self._cube

    def _append(self, core: _Core, op: Operation) -> Operation:
        op.location = self._location
        core.block.add_op(op)
        return op

    # GM

    def parameter(self, buffer: Buffer) -> Pointer:
        self._parameters.append(self._pointer(label(buffer.symbol), buffer.element, buffer.size))
        return self._parameters[-1]

    def workspace(self, key: object, name: str, element: Attribute, size: int) -> Region:
        """Room for `size` elements. Requests with one key and element type share it."""
        if (key, element) not in self._workspace:
            self._workspace[key, element] = self._pointer(name, element, size)
        pointer = self._workspace[key, element]
        pointer.size = max(pointer.size, size)
        return Region(pointer)

    def _pointer(self, name: str, element: Attribute, size: int) -> Pointer:
        value = self._body.insert_arg(pto.PtrType(element), len(self._body.args))
        value.name_hint = _hint(name)
        return Pointer(name, value, size)

    def load(self, region: Region, tile: SSAValue, pitch: int | None = None) -> None:
        """Fill the valid region of `tile`. Its rows lie `pitch` elements apart in GM, by default with no gap."""
        self._transfer(pto.TLoadOp(self._window(region, tile, pitch), tile), tile, region.pointer)

    def store(self, tile: SSAValue, region: Region, pitch: int | None = None, add: bool = False) -> None:
        op = pto.TStoreOp(tile, self._window(region, tile, pitch), atomic=pto.AtomicType.ADD if add else None)
        self._transfer(op, tile, region.pointer)

    def _window(self, region: Region, tile: SSAValue, pitch: int | None) -> SSAValue:
        pointer, (rows, cols) = region.pointer, valid_shape(tile)
        start, pitch = region.offset // size_of(pointer.element), None if rows == 1 else pitch or cols
        row, col = divmod(start, pitch) if pitch else (0, start)
        shift = col if pitch and col + cols > pitch else 0
        # Workspace that has grown needs a new view.
        key = pointer, pitch, shift, pointer.size
        if key not in self._views:
            base = self._prologue.value(pto.AddPtrOp(pointer.value, self.index(shift))) if shift else pointer.value
            width = pitch or pointer.size
            shape, strides = (-((shift - pointer.size) // width), width), (width, 1)
            view = pto.MakeTensorViewOp(base, [*map(self.index, shape)], [*map(self.index, strides)], pto.Layout.ND)
            self._views[key] = self._prologue.value(view)
        offsets, sizes = [self.index(row), self.index(col - shift)], [self.index(rows), self.index(cols)]
        return self._append(self._core_of(tile), pto.PartitionViewOp(self._views[key], offsets, sizes)).results[0]

    def _transfer(self, op: pto.Instruction, tile: SSAValue, pointer: Pointer) -> None:
        core, writes = self._core_of(tile), isinstance(op, pto.TStoreOp)
        other = self._cube if core is self._vector else self._vector
        for pipe, touched in list(other.unannounced.items()):
            if pointer in touched and (writes or touched[pointer]):
                if other.unanswered >= _MOST_UNANSWERED:
                    self._signal(core, pto.Pipe.MTE2, other)
                self._signal(other, pipe, core)
        core.unannounced.setdefault(op.pipe(self.target.arch), {})[pointer] = writes
        self._append(core, op)

    def _signal(self, sender: _Core, pipe: pto.Pipe, receiver: _Core) -> None:
        semaphore = _SEMAPHORES[pipe] + len(_SEMAPHORES) * (sender is self._cube)
        self._append(sender, pto.SyncSetOp(pipe, semaphore))
        self._append(receiver, pto.SyncWaitOp(pto.Pipe.S, semaphore))
        sender.unannounced.pop(pipe, None)
        sender.unanswered, receiver.unanswered = sender.unanswered + 1, 0

    # The module

    def finish(self) -> ModuleOp:
        self._prologue.location = self._home
        cores = [core for core in (self._cube, self._vector) if core.block.ops] or [self._vector]
        if len(cores) == 1:
            self._body.add_ops([cores[0].block.detach_op(op) for op in cores[0].block.ops])
        else:
            self._add_sections()
        self._prologue.emit(func.ReturnOp())
        pointers = [*self._parameters, *self._workspace.values()]
        device = self._function(f"program_{cores[0].kind if len(cores) == 1 else 'mixed'}", self._body, pointers)
        if len(cores) == 1:
            device.attributes[pto.KERNEL_KIND] = pto.KernelKindAttr(cores[0].kind)
        module = ModuleOp([device, self._host(device)])
        module.location = self._home
        set_target(module, self.target)
        return module

    def _add_sections(self) -> None:
        """The first vector core does the work. On A2/A3 the second has to take part in every signal."""
        builder, work = self._prologue, self._vector.block
        echoes = [op.clone() for op in work.ops if isinstance(op, pto.Semaphore) and self.target.arch == "a2a3"]
        idle = Block(echoes)
        builder.emit(pto.SectionCubeOp(Body(self._cube.block)))
        with builder.inside(builder.emit(pto.SectionVectorOp()).body.block):
            is_first = builder.value(arith.CmpiOp(builder.value(pto.GetSubBlockIdxOp()), builder.scalar(0, i64), "eq"))
            builder.emit(scf.IfOp(is_first, [], Body(work), Body(idle)))
        for block in (work, idle):
            with builder.inside(block):
                builder.emit(scf.YieldOp())

    def _host(self, device: func.FuncOp) -> func.FuncOp:
        body = Block(arg_types=[MemRefType(pointer.element, [pointer.size]) for pointer in self._parameters])
        builder = IRBuilder(Builder(InsertPoint.at_end(body)), IndexAnalysis(), device)
        workspace = [builder.alloc([each.size], each.element, each.name) for each in self._workspace.values()]
        pointers = [builder.value(pypto.PointerOp(buffer)) for buffer in (*body.args, *workspace)]
        builder.emit(pypto.LaunchOp(device.sym_name.data, builder.index(1), pointers))
        builder.emit(func.ReturnOp())
        for argument, pointer in zip(body.args, self._parameters, strict=True):
            argument.name_hint = _hint(pointer.name)
        host = self._function("program", body, self._parameters)
        host.attributes[HOST] = UnitAttr()
        return host

    def _function(self, name: str, body: Block, pointers: list[Pointer]) -> func.FuncOp:
        function = func.FuncOp(name, (body.arg_types, ()), Body(body))
        function.attributes[ARGUMENT_NAMES] = ArrayAttr(StringAttr(pointer.name) for pointer in pointers)
        function.location = self._home
        return function


def valid_shape(tile: SSAValue) -> tuple[int, int]:
    rows, cols = pto.tile_type(tile).valid
    assert rows is not None and cols is not None
    return rows, cols


def _hint(name: str) -> str | None:
    return name if name.isascii() and name.isidentifier() else None
