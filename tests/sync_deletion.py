"""Deletes each flag pair and barrier of a program in turn, to show that it is needed and that the checker sees."""

import warnings

import numpy as np
from xdsl.dialects import func, scf
from xdsl.rewriter import InsertPoint, Rewriter

from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import HazardError, PyptoWarning
from pypto.interpreter import Simulator
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.nesting import ancestors
from pypto.lowering.scheduling.flow import may_repeat, surely_runs


def needless_sync(kernel, *runs, block_dim=1):
    """Describes the sync of a `CompiledKernel` or module whose deletion gives no `HazardError`.

    Each run is a sequence of NumPy arguments, which stay unchanged. Sync is needed if any run shows it.
    """
    trial = SyncTrial(getattr(kernel, "_lowered", kernel))
    for arguments in runs:
        assert not trial.races(arguments, block_dim), "the program races as it is"
        trial.run(arguments, block_dim)
    return [_describe(group) for group in trial.unproven]


class SyncTrial:
    """The sync of a module that no run so far has shown to be needed, and which of that the runs got to."""

    def __init__(self, module):
        self._module = module.clone()
        self.unproven = sync_groups(self._module)
        self.total = len(self.unproven)
        self._reached = set()

    def races(self, arguments, block_dim):
        try:
            run_strictly(self._module, copied(arguments), block_dim)
        except (HazardError, PyptoWarning):
            return True
        return False

    def run(self, arguments, block_dim):
        self.unproven = [group for group in self.unproven if not self._races_without(group, arguments, block_dim)]

    def _races_without(self, group, arguments, block_dim):
        places = []
        for op in group:
            places.append(InsertPoint.after(op))
            op.detach()
        try:
            return self.races(arguments, block_dim)
        finally:
            for op, place in reversed(list(zip(group, places, strict=True))):
                Rewriter.insert_op(op, place)

    def find_reached(self, arguments, block_dim):
        """A wait that nothing sets shows whether a run gets to a place."""
        for op, *_ in self.unproven:
            if op not in self._reached:
                Rewriter.insert_op(trap := pto.WaitFlagOp(pto.Pipe.S, pto.Pipe.S, 0), InsertPoint.before(op))
                self._reached |= {op} if self.races(arguments, block_dim) else set()
                Rewriter.erase_op(trap)

    def reached(self):
        return [_describe(group) for group in self.unproven if group[0] in self._reached]


def copied(arguments):
    return [np.array(argument) if isinstance(argument, np.ndarray) else argument for argument in arguments]


def run_strictly(module, arguments, block_dim=1):
    """Simulate, and raise the warning that a set which may overtake a wait gets in a bare function."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", PyptoWarning)
        return Simulator(module).run(arguments, block_dim=block_dim)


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
