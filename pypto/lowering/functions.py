"""Finds the host functions that the tensor-level passes work on, and the device code inside them."""

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Operation

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import HOST


def host_functions(module: ModuleOp) -> list[func.FuncOp]:
    """The functions that are marked as a program's entry, or that take buffers."""
    functions = (op for op in module.ops if isinstance(op, func.FuncOp) and op.body.blocks)
    return [op for op in functions if HOST in op.attributes or any(isinstance(a.type, MemRefType) for a in op.args)]


def enclosing_device(op: Operation) -> pypto.DeviceOp | None:
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, pypto.DeviceOp):
        parent = parent.parent_op()
    return parent


def needs_cube(device: pypto.DeviceOp) -> bool:
    return any(isinstance(op, pto.Instruction) and op.core() == pto.KernelKind.CUBE for op in device.walk())
