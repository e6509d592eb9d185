"""Finds the host functions that the tensor-level passes work on, and the device code inside them."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from pypto.dialects import pto, pypto


def host_functions(module: ModuleOp) -> list[func.FuncOp]:
    return [op for op in module.ops if isinstance(op, func.FuncOp) and op.body.blocks and pypto.is_host(op)]


def block_index(device: pypto.DeviceOp | None) -> SSAValue | None:
    """The number of the core or group, once the launch's loops have been spread."""
    return next(
        (op.result for op in (device.body.block.ops if device else ()) if isinstance(op, pto.GetBlockIdxOp)), None
    )


def stages_in(op: Operation) -> list[pypto.StageOp]:
    return [nested for nested in op.walk() if isinstance(nested, pypto.StageOp)]


def runs_on_cube(stage: pypto.StageOp) -> bool:
    return any(isinstance(op, pypto.MatmulOp) for op in stage.body.block.ops)


def core_kinds(op: Operation) -> set[bool]:
    """For each kind of core that the stages in `op` need, whether it is the cube."""
    return set(map(runs_on_cube, stages_in(op)))


def is_mixed(op: Operation) -> bool:
    return len(core_kinds(op)) == 2


def has_sections(device: pypto.DeviceOp) -> bool:
    return any(isinstance(op, pto.Section) for op in device.walk())


def needs_cube(device: pypto.DeviceOp) -> bool:
    return any(
        isinstance(op, pypto.MatmulOp) or (isinstance(op, pto.Instruction) and op.core() == pto.KernelKind.CUBE)
        for op in device.walk()
    )
