"""Runs a module at any point of its lowering.

What is still missing is supplied here in the plainest way, and not by the passes: if one of those were used to run an
earlier state, its faults would be laid to the wrong pass.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import set_target, target_of
from pypto.dialects.elements import size_of
from pypto.driver.kernel import is_tensor_level
from pypto.driver.parsing import new_context
from pypto.interpreter import Simulator
from pypto.interpreter.tensor import Evaluator
from pypto.lowering.allocate import AllocatePass
from pypto.lowering.analysis.accesses import name_of, root_of
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import product
from pypto.lowering.normalize import NormalizePass
from pypto.lowering.rewriting.builder import IRBuilder

Program = Callable[[Sequence[Any]], Sequence[Any]]

_ALIGNMENT = 1024
"""Bytes. It suits every on-chip memory, and keeps the workspaces of two blocks off one cache line."""


def runnable(state: ModuleOp, *, is_synchronized: bool, block_dim: int = 1, on_one_core: bool = False) -> Program:
    """Unless the state `is_synchronized`, each instruction is made to finish before the next starts.

    Tensor ops run in program order, whichever core they are meant for. With `on_one_core`, so do instructions.
    """
    module = state.clone()
    devices = [op for op in module.walk() if isinstance(op, pypto.DeviceOp)]
    if on_one_core or is_tensor_level(module):
        for device in devices:
            _merge_cores(device)
    if is_tensor_level(module):
        return Evaluator(module).run
    for number, device in enumerate(devices):
        _take_workspace_from_host(device)
        _outline(device, f"__device{number}")
    _allocate(module)
    if not is_synchronized:
        for op in [op for op in module.walk() if isinstance(op, pto.Instruction)]:
            Rewriter.insert_op(pto.BarrierOp(pto.Pipe.ALL), InsertPoint.after(op))
    simulator = Simulator(module)
    return lambda arguments: simulator.run(arguments, block_dim=block_dim)


def _merge_cores(device: pypto.DeviceOp) -> None:
    if any(isinstance(op, pto.GetSubBlockIdxOp) for op in device.walk()):
        _repeat_for_second_core(device.body.block, {})
    for op in list(device.walk()):
        if isinstance(op, pto.Section):
            Rewriter.inline_block(op.body.block, InsertPoint.before(op))
        if isinstance(op, pto.Section | pto.Semaphore):
            Rewriter.erase_op(op)


def _repeat_for_second_core(block: Block, twins: dict[SSAValue, SSAValue]) -> None:
    """Follow each piece of a vector core's work with that of the other one."""
    for op in list(block.ops):
        if isinstance(op, pto.GetSubBlockIdxOp):
            first, second = (arith.ConstantOp(IntegerAttr(core, i64)) for core in (0, 1))
            Rewriter.replace_op(op, [second, first])
            twins[first.result] = second.result
        elif any(isinstance(inner, pypto.MatmulOp | pto.SectionCubeOp) for inner in op.walk()):
            for region in () if isinstance(op, pypto.StageOp | pto.Section) else op.regions:
                for nested in region.blocks:
                    _repeat_for_second_core(nested, twins)
        elif not isinstance(op, pypto.AllocOp | scf.YieldOp):
            Rewriter.insert_op(op.clone(twins), InsertPoint.after(op))


def _take_workspace_from_host(device: pypto.DeviceOp) -> None:
    """Each block gets a part of one buffer for each that it allocates."""
    indices = IndexAnalysis()
    host = IRBuilder.before(device, indices)
    pools: dict[Operation, SSAValue] = {}
    for pointer in [op for op in device.walk() if isinstance(op, pypto.PointerOp)]:
        alloc = root_of(pointer.buffer).owner
        if not (isinstance(alloc, pypto.AllocOp) and device.is_ancestor(alloc)):
            continue
        width = size_of(pypto.element_type(alloc.result))
        size = (int(product(indices.extents(alloc.result)).upper_bound()) * width // _ALIGNMENT + 1) * _ALIGNMENT
        blocks, element = indices.expr(device.blocks), pypto.element_type(pointer.buffer)
        if (pool := pools.get(alloc)) is None:
            host.stand_for(alloc)
            pool = host.alloc([blocks * (size // width)], pypto.element_type(alloc.result), name_of(alloc.result))
            pools[alloc] = pool
        length = size // size_of(element)
        base = host.value(pypto.PointerOp(host.value(pypto.AliasOp(pool, host.sizes([blocks * length]), element))))
        core = IRBuilder.before(pointer, indices)
        offset = core.index(indices.expr(core.value(pto.GetBlockIdxOp())) * length)
        pointer.result.replace_all_uses_with(core.value(pto.AddPtrOp(base, offset)))


def _outline(device: pypto.DeviceOp, name: str) -> None:
    """Everything that it uses from outside becomes an argument, but for constants and pointers' sources."""
    body, inside, arguments = Block(), dict[SSAValue, SSAValue](), list[SSAValue]()

    def bring_in(value: SSAValue) -> None:
        if value in inside or device.is_ancestor(source := value.owner):
            return
        if isinstance(source, arith.ConstantOp | pto.AddPtrOp | pto.MakeTensorViewOp | pto.PartitionViewOp):
            for operand in source.operands:
                bring_in(operand)
            body.add_op(source.clone(inside))
        else:
            inside[value] = body.insert_arg(value.type, len(arguments))
            arguments.append(value)

    for op in list(device.body.walk(reverse=True)):
        if isinstance(op, pypto.PointerOp | pypto.AliasOp | pypto.AllocOp) and op.result.first_use is None:
            Rewriter.erase_op(op)
    for op in list(device.body.walk()):
        if isinstance(op, pypto.PointerOp | pypto.AliasOp) and not any(
            device.is_ancestor(v.owner) for v in op.operands
        ):
            op.detach()
            Rewriter.insert_op(op, InsertPoint.before(device))
    for op in device.body.walk():
        for operand in op.operands:
            bring_in(operand)
    body.add_ops([*(op.clone(inside) for op in device.body.ops), func.ReturnOp()])
    function, launch = (
        func.FuncOp(name, (body.arg_types, ()), Region(body)),
        pypto.LaunchOp(name, device.blocks, arguments),
    )
    function.location = launch.location = device.location
    module = device.get_toplevel_object()
    assert isinstance(module, ModuleOp)
    module.body.block.add_op(function)
    Rewriter.replace_op(device, launch)


def _allocate(module: ModuleOp) -> None:
    """Each tile that has no address gets bytes of its own, in memories that are made as large as that takes."""
    if any(map(_needs_the_allocator, module.walk())):
        for step in (NormalizePass(), AllocatePass()):
            step.apply(new_context(), module)
        return
    target, sizes = target_of(module), Counter[str]()
    for function in module.ops:
        tiles = [op for op in function.walk() if isinstance(op, pto.AllocTileOp)]
        has_addresses = any(op.addr is not None for op in tiles)
        ends: dict[str, int] = {}
        for op in (op for op in tiles if op.addr is None):
            space = op.result.type.space.value
            start = -(-ends.get(space, target.capacity(space) * has_addresses) // _ALIGNMENT) * _ALIGNMENT
            ends[space] = start + op.result.type.size_bytes
            address = arith.ConstantOp(IntegerAttr(start, i64))
            placed = pto.AllocTileOp(op.result.type, address.result, op.valid_row, op.valid_col)
            placed.attributes, placed.location = op.attributes, op.location
            Rewriter.replace_op(op, [address, placed])
        sizes |= Counter(ends)
    larger = {
        f"{space}_bytes": -(-end // _ALIGNMENT) * _ALIGNMENT
        for space, end in sizes.items()
        if end > target.capacity(space)
    }
    set_target(module, target.replace(**larger))


def _needs_the_allocator(op: Operation) -> bool:
    """Only files that people write have these: tiles that move or are carried round loops, and queues."""
    carries_tiles = bool(op.regions) and any(isinstance(result.type, pto.TileBufType) for result in op.results)
    return carries_tiles or isinstance(op, pto.DeclareTileOp | pto.AllocMultiTileOp | pto.ReserveBufferOp)
