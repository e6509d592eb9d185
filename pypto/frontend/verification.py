"""The vendor's calls for looking at run-time values, and for giving golden ones."""

from __future__ import annotations

import os
import string
from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.ir import SSAValue

from pypto.dialects.pypto.probe import ProbeOp, Probing
from pypto.errors import ArgumentTypeError, CompileError
from pypto.frontend.scalar import is_symbolic, to_expr, truth
from pypto.frontend.settings import get_group, set_verify_options
from pypto.frontend.tensor import Tensor, operand
from pypto.frontend.trace import ACTIVE, current


def _probe(purpose: Probing, items: Iterable[Any], cond: Any) -> None:
    """Tensors and symbolic scalars among `items` are read at run time, and the rest become text now."""
    trace = current()
    trace.follow_user()
    if get_group("verify_options").get("enable_pass_verify") is False or not (is_symbolic(cond) or cond):
        return
    values: list[SSAValue] = []
    pieces = [""]
    for item in items:
        if isinstance(item, Tensor) or is_symbolic(item):
            values.append(operand(item).read() if isinstance(item, Tensor) else trace.builder.index(item.expr))
            pieces.append("")
        else:
            pieces[-1] += str(item)
    with trace.builder.when(truth(to_expr(cond if is_symbolic(cond) else 1))):
        trace.builder.emit(ProbeOp(purpose, values, pieces))


def pass_verify_print(*values: Any, cond: Any = 1) -> None:
    """Print tensors, symbolic scalars and text each time that a run gets here and `cond` holds."""
    if ACTIVE.get() is not None:
        _probe(Probing.PRINT, [item for value in values for item in (" ", value)][1:], cond)
    elif cond:
        print(*values)


def pass_verify_save(tensor: Tensor, fname: str | os.PathLike[str], cond: Any = 1, **fields: Any) -> None:
    """Save a tensor as `fname.npy` each time that a run gets here and `cond` holds. `$i` stands for `fields["i"]`."""
    operand(tensor, "what pass_verify_save saves")
    if not isinstance(fname, str | os.PathLike):
        raise CompileError(f"pass_verify_save takes the name of a file, not {fname!r}")
    folder = get_group("verify_options").get("pass_verify_save_tensor_dir") or ""
    name, end = os.fspath(fname), 0
    items: list[Any] = [tensor, "" if os.path.isabs(name) else os.path.join(folder, "")]
    for match in string.Template.pattern.finditer(name):
        if key := match["named"] or match["braced"]:
            if key not in fields or isinstance(fields[key], Tensor):
                raise CompileError(f"the file name {name!r} needs a scalar for {key}; pass {key}=...")
            items += [name[end : match.start()], fields[key]]
            end = match.end()
    _probe(Probing.SAVE, [*items, name[end:]], cond)


def set_verify_golden_data(in_out_tensors: Sequence[Any] | None = None, goldens: Sequence[Any] | None = None) -> None:
    """For `enable_pass_verify`: arguments to verify on, and what they should hold afterwards. None skips one."""
    for name, given in (("in_out_tensors", in_out_tensors), ("goldens", goldens)):
        if not isinstance(given, list | tuple | None):
            raise ArgumentTypeError(f"{name} is a list with an item for each tensor, not {type(given).__name__}")
    set_verify_options(in_out_tensors=in_out_tensors, goldens=goldens)
