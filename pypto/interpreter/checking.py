"""Every check of the simulator, with only those values computed that the checks depend on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from pypto.dialects import pto, pypto
from pypto.interpreter.core import NeedsValues
from pypto.interpreter.simulator import Simulator, entry_of


class Checker:
    """Races, poison and bounds follow from addresses alone, until an address or a branch follows from data."""

    def __init__(self, module: ModuleOp):
        self._module = module
        self._prepare(any(isinstance(op, pto.ScalarRead | pypto.LoadOp) for op in module.walk()))

    def _prepare(self, computes: bool) -> None:
        computed: set[Operation] = set(self._module.walk()) if computes else set()
        self._deciding = range(len(entry_of(self._module).args) if computes else 0)
        self._simulator = Simulator(self._module, computed)

    def check(self, arguments: Sequence[Any], block_dim: int = 1) -> Sequence[int]:
        """Raise what a run would, leaving the arguments as they are. Gives the positions of those that it read."""
        while True:
            copies = {id(a): a.copy() for n, a in enumerate(arguments) if n in self._deciding and _is_writable(a)}
            try:
                self._simulator.run([copies.get(id(a), a) for a in arguments], block_dim=block_dim)
            except NeedsValues:
                self._prepare(True)
            else:
                return self._deciding


def _is_writable(argument: Any) -> bool:
    return isinstance(argument, np.ndarray) and argument.flags.writeable
