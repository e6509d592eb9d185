"""What the search changes in a module, as plain data that can go to another process or into a file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from xdsl.dialects.builtin import DenseArrayBase, ModuleOp, i64
from xdsl.ir import Operation

from pypto.dialects import pypto
from pypto.dialects.annotations import set_options
from pypto.errors import ArgumentTypeError
from pypto.lowering.pipeline import checked_options

Kind = Literal["matmul", "vector", "option", "constant"]


class Knob(NamedTuple):
    """One thing that can be set: the schedule of some matmuls, a stage's tile, a pass option or a kernel's constant."""

    name: str
    kind: Kind
    ops: tuple[int, ...] = ()
    """Positions in `tunable_ops`."""
    about: str = ""


def tunable_ops(module: ModuleOp) -> list[Operation]:
    return [op for op in module.walk() if isinstance(op, pypto.TensorOp | pypto.TopKOp | pypto.WriteOp)]


def kind_of(op: Operation) -> Kind:
    return "matmul" if isinstance(op, pypto.MatmulOp) else "vector"


def constants_in(changes: Mapping[str, Any], knobs: Iterable[Knob]) -> dict[str, Any]:
    return {knob.name: changes[knob.name] for knob in knobs if knob.kind == "constant" and knob.name in changes}


def checked_value(knob: Knob, value: Any) -> Any:
    """The value as `apply` takes it. For a matmul or a stage, None leaves the choice to the compiler."""
    if knob.kind == "option":
        return checked_options({knob.name: value})[knob.name]
    if knob.kind == "constant":
        return _plain(knob.name, value)
    if value is None:
        return None
    if knob.kind == "matmul":
        if not isinstance(value, pypto.MatmulSchedule):
            raise ArgumentTypeError(f"a value for {knob.name} is a pypto.MatmulSchedule or None, not {value!r}")
        return value
    sizes = value if isinstance(value, tuple | list) else ()
    if not (sizes and all(isinstance(size, int | np.integer) and 0 < size < 2**63 for size in sizes)):
        raise ArgumentTypeError(f"a value for {knob.name} is a tuple of positive tile sizes or None, not {value!r}")
    return tuple(map(int, sizes))


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(_plain(name, part) for part in value)
    if isinstance(value, np.generic):
        value = value.item()
    if value is not None and type(value) not in (bool, int, float, str):
        raise ArgumentTypeError(f"a value for {name} is a number, a string, None or a tuple of those, not {value!r}")
    return value


def apply(module: ModuleOp, knobs: Iterable[Knob], changes: Mapping[str, Any]) -> None:
    """Set the knobs that `changes` names, over whatever the kernel asked for."""
    ops = tunable_ops(module)
    for knob in (knob for knob in knobs if knob.name in changes):
        value = changes[knob.name]
        if knob.kind == "option":
            set_options(module, {knob.name: value})
        for position in knob.ops:
            apply_value(ops[position], value)


def apply_value(op: Operation, value: Any) -> None:
    if isinstance(op, pypto.MatmulOp):
        op.attributes.pop(pypto.CUBE_TILE, None)
        op.schedule = value or pypto.MatmulSchedule()
    elif value is None:
        op.attributes.pop(pypto.VEC_TILE, None)
    else:
        op.attributes[pypto.VEC_TILE] = DenseArrayBase.from_list(i64, value)
