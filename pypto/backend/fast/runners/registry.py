"""Finds the runner of an op."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from pypto.backend.fast.source import Action, Unsupported
from pypto.dialects.annotations import target_of
from pypto.errors import PyptoError
from pypto.interpreter.base import PreparedInterpreter
from pypto.interpreter.host import BufferFunctions
from pypto.interpreter.poison import Origins
from pypto.interpreter.scalars import ArithFunctions
from pypto.interpreter.windows import ViewFunctions

_Prepare = TypeVar("_Prepare", bound=Callable[..., Action | None])
_PREPARERS: dict[type[Operation], Callable[[Any, Runners], Action | None]] = {}


def runs(*op_types: type[Operation]) -> Callable[[_Prepare], _Prepare]:
    """For a function that is called once for each op of these families, and says how to run it."""

    def register(prepare: _Prepare) -> _Prepare:
        _PREPARERS.update(dict.fromkeys(op_types, prepare))
        return prepare

    return register


class Runners:
    """The runners of one module's ops. Those that check nothing are the simulator's."""

    def __init__(self, module: ModuleOp, is_bare: bool):
        self.target = target_of(module)
        self.is_bare = is_bare
        """No host function launches its kernel, which is therefore held only to what the chip needs."""
        self._actions: dict[Operation, Action | None] = {}
        self._simulator = PreparedInterpreter(module, ArithFunctions(), ViewFunctions(), BufferFunctions(Origins()))

    def prepare(self, op: Operation) -> Action | None:
        if op not in self._actions:
            self._actions[op] = self._prepare(op)
        return self._actions[op]

    def _prepare(self, op: Operation) -> Action | None:
        prepare = next((_PREPARERS[family] for family in type(op).__mro__ if family in _PREPARERS), None)
        try:
            return Action(self._simulator.prepare_op(op)) if prepare is None else prepare(op, self)
        except PyptoError as error:
            raise Unsupported(error.message) from error
