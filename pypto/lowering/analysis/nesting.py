"""The ops inside, around and after an op."""

from collections.abc import Iterator

from xdsl.dialects import scf
from xdsl.ir import Operation, Region

from pypto.dialects import pypto


def ops_in(region: Region) -> Iterator[Operation]:
    return (op for block in region.blocks for op in block.ops)


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, innermost first."""
    while (parent := op.parent_op()) is not None:
        yield (op := parent)


def ops_after(op: Operation) -> Iterator[Operation]:
    """The ops that are written after the end of `op`, at any depth and in every arm of a branch."""
    for outer in (op, *ancestors(op)):
        later: Operation | None = outer
        while later and (later := later.next_op):
            yield from later.walk()
        if (region := outer.parent_region()) and (parent := region.parent):
            for arm in parent.regions[parent.get_region_index(region) + 1 :]:
                yield from arm.walk()


def loops_around(op: Operation) -> list[scf.ForOp]:
    """The innermost first."""
    return [loop for loop in ancestors(op) if isinstance(loop, scf.ForOp)]


def enclosing_device(op: Operation) -> pypto.DeviceOp | None:
    return next((outer for outer in ancestors(op) if isinstance(outer, pypto.DeviceOp)), None)
