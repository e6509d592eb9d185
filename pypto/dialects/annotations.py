"""What the IR carries beside its ops: source locations, the target, pass options, remarks and scheduling marks."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FileLineColLoc,
    FloatAttr,
    IntAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from pypto.errors import CompileError, PyptoError, SourceLocation
from pypto.target import PRESETS, Target

HOST = "pypto.host"
"""On a function: it is the program's entry, which allocates GM and launches device functions."""
ARGUMENT_NAMES = "pypto.arg_names"
"""On a function: the names of its parameters, for messages."""
NAME = "pypto.name"
"""On an allocation: what the user calls it, for messages."""
INDEPENDENT = "pypto.independent"
"""On a loop: no iteration writes GM that another touches."""
REUSES_PRIVATE = "pypto.reuses_private"
"""On an `INDEPENDENT` loop: its iterations do depend on each other through `PRIVATE` pointers."""
PRIVATE = "pypto.private"
"""On a `pto.addptr`: it points at one core's own workspace."""
HANDED_OVER = "pypto.handed_over"
"""On an allocation, and then its `PRIVATE` pointers: a core's accesses with a semaphore between them are in order."""
SET_FIRST = "pypto.set_first"
"""On an allocation: it is written before it is read, although a pipeline's guards no longer show that."""
RESERVED = "pypto.reserved"
"""On an allocation, the bytes of vec memory that are set aside to hold it. On a stage, all that are while it runs."""

_TARGET = "pypto.target"
_ARCH = "pto.target_arch"
_OPTIONS = "pypto.options"
_REMARKS = "pypto.remarks"


def location_attr(location: SourceLocation) -> FileLineColLoc:
    return FileLineColLoc(StringAttr(location.file), IntAttr(location.line), IntAttr(location.column))


def location_of(op: Operation | None) -> SourceLocation | None:
    """Where the user wrote `op`, or failing that the nearest op around it."""
    while op is not None:
        if isinstance(location := op.location, FileLineColLoc):
            return SourceLocation(location.filename.data, location.line.data, location.column.data)
        op = op.parent_op()
    return None


def recorded_names(function: func.FuncOp) -> list[str]:
    """Those of `ARGUMENT_NAMES`. They only serve messages, so a malformed list counts as none."""
    names = function.attributes.get(ARGUMENT_NAMES)
    return [name.data for name in names] if isa(names, ArrayAttr[StringAttr]) else []


def argument_names(function: func.FuncOp) -> list[str]:
    if len(names := recorded_names(function)) == len(function.args):
        return names
    return [arg.name_hint or f"arg{arg.index}" for arg in function.args]


def reserved_bytes(op: Operation) -> int:
    reserved = op.attributes.get(RESERVED)
    return reserved.value.data if isinstance(reserved, IntegerAttr) else 0


def set_target(module: ModuleOp, target: Target) -> None:
    """Record `target` as a preset's name and the fields that differ from it."""
    preset = Target.get(target.name if target.name in PRESETS else target.arch)
    fields: dict[str, Attribute] = {"preset": StringAttr(preset.name)}
    for name, value in dataclasses.asdict(target).items():
        if value != getattr(preset, name):
            fields[name] = encode(value)
    module.attributes[_ARCH] = StringAttr(target.arch)
    module.attributes[_TARGET] = DictionaryAttr(fields)


def target_of(op: Operation) -> Target:
    """The target that the module around `op` records, or else the default one."""
    module = op.get_toplevel_object()
    attributes = module.attributes if isinstance(module, ModuleOp) else {}
    try:
        if isinstance(recorded := attributes.get(_TARGET), DictionaryAttr):
            fields = {name: decode(value) for name, value in recorded.data.items()}
            return Target.get(fields.pop("preset", None)).replace(**fields)
        default = Target.get()
        if isinstance(arch := attributes.get(_ARCH) or attributes.get("pto.device-spec"), StringAttr):
            name = "a5" if arch.data == "a5" or arch.data.startswith("Ascend95") else "a2a3"
            return default if default.arch == name else Target.get(name)
        return default
    except PyptoError as error:
        raise CompileError(error.message, location_of(op)) from None


def set_options(module: ModuleOp, options: Mapping[str, Any]) -> None:
    """Record options for the pipeline's passes, over any that the module already has."""
    if merged := {**options_of(module), **options}:
        module.attributes[_OPTIONS] = DictionaryAttr({name: encode(merged[name]) for name in sorted(merged)})


def options_of(module: ModuleOp) -> dict[str, Any]:
    recorded = module.attributes.get(_OPTIONS)
    return {name: decode(v) for name, v in recorded.data.items()} if isinstance(recorded, DictionaryAttr) else {}


def add_remark(op: Operation, text: str) -> None:
    """Note on the module that the compiler did something at `op` that its author may not expect."""
    module = op.get_toplevel_object()
    assert isinstance(module, ModuleOp)
    location = location_of(op)
    remark = f"{location}: {text}" if location else text
    if remark not in (earlier := remarks_of(module)):
        module.attributes[_REMARKS] = ArrayAttr(map(StringAttr, (*earlier, remark)))


def remarks_of(module: ModuleOp) -> tuple[str, ...]:
    remarks = module.attributes.get(_REMARKS)
    if not isinstance(remarks, ArrayAttr):
        return ()
    return tuple(remark.data for remark in remarks if isinstance(remark, StringAttr))


def encode(value: Any) -> Attribute:
    if value is None:
        return UnitAttr()
    if isinstance(value, tuple):
        return ArrayAttr(map(encode, value))
    if isinstance(value, bool):
        return IntegerAttr.from_bool(value)
    if isinstance(value, str):
        return StringAttr(value)
    return IntegerAttr(value, i64) if isinstance(value, int) else FloatAttr(value, f64)


def decode(attribute: Attribute) -> Any:
    if isinstance(attribute, ArrayAttr):
        return tuple(map(decode, attribute))
    if isinstance(attribute, IntegerAttr | FloatAttr):
        return bool(attribute.value.data) if attribute.type == i1 else attribute.value.data
    return attribute.data if isinstance(attribute, StringAttr) else None
