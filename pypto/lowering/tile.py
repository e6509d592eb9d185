"""`pypto-tile`: turns each stage into loops of `pto` instructions on tiles that have no addresses yet."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import Block
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import RESERVED, location_of, reserved_bytes, target_of
from pypto.dialects.elements import is_unsigned, size_of, stored_as
from pypto.errors import CapacityError, CompileError
from pypto.lowering.analysis.accesses import base_of, name_of
from pypto.lowering.analysis.functions import has_sections, host_functions, is_mixed, runs_on_cube
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.nesting import enclosing_device
from pypto.lowering.analysis.window import Window
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import tidy
from pypto.lowering.tiling.matmul import tile_matmul_stage
from pypto.lowering.tiling.sort import tile_sort_stage
from pypto.lowering.tiling.vector import tile_vector_stage
from pypto.lowering.tiling.vector_loops import VectorOptions
from pypto.target import Target


@dataclass
class TileStage(RewritePattern):
    """A stage on the host becomes a launch. One that is already on the device has a single core to itself."""

    indices: IndexAnalysis
    target: Target
    options: VectorOptions

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.StageOp, rewriter: PatternRewriter, /) -> None:
        device, on_cube = enclosing_device(op), runs_on_cube(op)
        cores = 1 if device else self.target.cube_cores if on_cube else self.target.vector_cores
        writes = (write for write in op.body.block.ops if isinstance(write, pypto.WriteOp))
        if all(any(e.surely_at_most(0) for e in self.indices.extents(write.source)) for write in writes):
            rewriter.erase(op)
            return
        code = self._tile_in_what_is_left(op, cores)
        builder = IRBuilder(rewriter, self.indices, op)
        if device is None:
            point = InsertPoint.at_end(builder.emit(pypto.DeviceOp(builder.index(1))).body.block)
        else:
            point = InsertPoint.before(op)
        rewriter.inline_block(code, point)
        rewriter.erase(op)

    def _tile_in_what_is_left(self, stage: pypto.StageOp, cores: int) -> Block:
        """If the stage cannot do without the room that is reserved, the buffers stay in GM."""
        if reserved := reserved_bytes(stage):
            with suppress(CapacityError):
                return self._tile(stage, self.target.replace(vec_bytes=self.target.vec_bytes - reserved), cores)
            for op in stage.get_toplevel_object().walk():
                op.attributes.pop(RESERVED, None)
        return self._tile(stage, self.target, cores)

    def _tile(self, stage: pypto.StageOp, target: Target, cores: int) -> Block:
        for op in stage.body.block.ops:
            if isinstance(op, pypto.MatmulOp):
                return tile_matmul_stage(stage, self.indices, target, cores)
            if isinstance(op, pypto.TopKOp):
                return tile_sort_stage(stage, op, self.indices, target, cores)
        return tile_vector_stage(stage, self.indices, target, cores, self.options)


@dataclass
class LoadOnDevice(RewritePattern):
    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.LoadOp, rewriter: PatternRewriter, /) -> None:
        if enclosing_device(op) is None:
            return
        builder = IRBuilder(rewriter, self.indices, op)
        offsets, extents = self.indices.exprs(op.offsets), self.indices.extents(op.buffer)
        for axis, (offset, extent) in enumerate(zip(offsets, extents, strict=True)):
            if not (offset.surely_at_least(0) and offset.surely_at_most(extent - 1)):
                subject = f"axis {axis} of '{name_of(op.buffer)}'"
                builder.emit(
                    pypto.CheckRangeOp(builder.index(offset), builder.index(1), builder.index(extent), subject)
                )
        position = Window.dense(op.buffer, extents).offset_of(offsets)
        pointer = builder.value(pypto.PointerOp(base_of(op.buffer)))
        value = builder.value(pto.LoadScalarOp(pointer, builder.index(position)))
        element = stored_as(pypto.element_type(op.buffer))
        if is_unsigned(element) and size_of(element) < 8:
            value = builder.value(arith.ExtUIOp(value, i64))
        rewriter.replace(op, [], [builder.value(arith.IndexCastOp(value, pypto.INDEX))])


@dataclass(frozen=True)
class TilePass(ModulePass, VectorOptions):
    name = "pypto-tile"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            for device in function.walk():
                if isinstance(device, pypto.DeviceOp) and is_mixed(device) and not has_sections(device):
                    raise CompileError(
                        "this launch needs both kinds of core; run pypto-share-rows and pypto-overlap-cores first",
                        location_of(device),
                    )
            # Loads are lowered last, as the analysis must not see a value replaced.
            for pattern in (TileStage(IndexAnalysis(), target_of(op), self), LoadOnDevice(IndexAnalysis())):
                PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)
            tidy(function)
            if left := next((nested for nested in function.walk() if isinstance(nested, pypto.TensorOp)), None):
                raise CompileError(f"{left.name} is in no stage; run pypto-fuse first", location_of(left))
