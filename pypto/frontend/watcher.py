"""The hooks by which strict mode and the debugging tools follow a trace."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from xdsl.ir import SSAValue

from pypto.frontend.storage import Storage
from pypto.lowering.analysis.index_expr import Expr


class Watcher:
    """Follows what a kernel's author calls, as opposed to what those calls do in turn."""

    def operation(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return function(*args, **kwargs)

    def declared(self, storage: Storage) -> None:
        """A tensor with no contents was made."""

    def assigned(self, name: str, storage: Storage) -> None:
        """A variable was given a tensor."""

    def loop(self, hints: Mapping[str, Any]) -> None:
        """A run-time loop is about to start."""

    def iteration(self, index: Expr) -> None:
        """The body of a run-time loop starts."""

    def constant(self, value: SSAValue, written: float) -> SSAValue:
        """What to use for `value`, which is `written` rounded to a float type."""
        return value


WATCHER: ContextVar[Watcher] = ContextVar("watcher", default=Watcher())  # noqa: B039
