"""Deletes each flag pair and barrier of a program in turn, to show that it is needed and that the checker sees."""

import warnings

import numpy as np
from xdsl.dialects import func, scf
from xdsl.rewriter import InsertPoint, Rewriter

from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import HazardError, PyptoWarning
from pypto.interpreter import simulate
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.scheduling.flow import ancestors, may_repeat, surely_runs


def needless_sync(kernel, *runs, block_dim=1):
    """Describes the sync of a `CompiledKernel` or module whose deletion gives no `HazardError`.

    Each run is a sequence of NumPy arguments, which stay unchanged. Sync is needed if any run shows it.
    """
    module = getattr(kernel, "_lowered", kernel).clone()

    def races(arguments):
        try:
            run_strictly(module, [np.array(a) if isinstance(a, np.ndarray) else a for a in arguments], block_dim)
        except (HazardError, PyptoWarning):
            return True
        return False

    assert not any(map(races, runs)), "the program races as it is"
    needless = []
    for group in sync_groups(module):
        places = []
        for op in group:
            places.append(InsertPoint.after(op))
            op.detach()
        needed = any(map(races, runs))
        for op, place in reversed(list(zip(group, places, strict=True))):
            Rewriter.insert_op(op, place)
        if not needed:
            needless.append(_describe(group))
    return needless


def run_strictly(module, arguments, block_dim=1):
    """Simulate, and raise the warning that a set which may overtake a wait gets in a bare function."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", PyptoWarning)
        return simulate(module, arguments, block_dim=block_dim)


def sync_groups(module):
    """Each barrier, and each set with its wait. In a loop, a wait goes with the set that gives the flag back.

    A loop's priming set and draining wait are left out, as it would hang without them.
    """
    indices, groups, open_ends = IndexAnalysis(), [], {}
    for op in module.walk():
        if isinstance(op, pto.BarrierOp):
            groups.append([op])
        elif isinstance(op, pto.SetFlagOp | pto.WaitFlagOp):
            function = next(parent for parent in ancestors(op) if isinstance(parent, func.FuncOp))
            stack = open_ends.setdefault((function, pto.kernel_kind_of(op), *op.properties.values()), [])
            arm = _arm(op, indices)
            if stack and stack[-1]["arm"] is arm:
                if not (opened := stack.pop())["lent"]:
                    groups.append([opened["op"], op])
            else:
                if stack:
                    stack[-1]["lent"] = True
                stack.append({"op": op, "arm": arm, "lent": False})
    return groups


def _arm(op, indices):
    """The nearest region around `op` that may run other than once."""
    for inner in (op, *ancestors(op)):
        parent = inner.parent_op()
        once = isinstance(parent, scf.ForOp) and surely_runs(parent, indices) and not may_repeat(parent, indices)
        if not (once or isinstance(parent, pto.Section)):
            return inner.parent_region()


def _describe(group):
    function = next(parent for parent in ancestors(group[0]) if isinstance(parent, func.FuncOp))
    position = list(function.walk()).index(group[0])
    ops = " ... ".join(str(op).strip() for op in group)
    return f"{ops} (op {position} of @{function.sym_name.data}, from {location_of(group[0])})"
