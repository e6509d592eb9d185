"""The choice of what runs a program."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from pypto.errors import ArgumentTypeError, ArgumentValueError

if TYPE_CHECKING:
    from pypto.backend.fast import FastEngine


class Engine(NamedTuple):
    name: str = "interpreter"
    checks: bool = True
    threads: int | None = None

    @staticmethod
    def chosen(name: str | None, checks: bool = True, threads: int | None = None) -> Engine:
        """From the arguments of `compile` or `load`, and the environment."""
        name = (os.environ.get("PYPTO_ENGINE") or "interpreter") if name is None else name
        if name not in ("interpreter", "fast"):
            raise ArgumentValueError(f"unknown engine {name!r}; the engines are 'interpreter' and 'fast'")
        if not isinstance(checks, bool | np.bool_):
            raise ArgumentTypeError(f"checks must be True or False, not {checks!r}")
        if threads is not None:
            threads = _thread_count(threads, "threads")
        if name == "interpreter":
            if not checks:
                raise ArgumentValueError("the interpreter always checks; checks=False needs engine='fast'")
            return INTERPRETER
        if threads is None and (text := os.environ.get("PYPTO_THREADS", "").strip()):
            threads = _thread_count(int(text) if text.isdecimal() else text, "PYPTO_THREADS")
        return Engine(name, bool(checks), threads)

    def fast_engine(self, module: ModuleOp) -> FastEngine:
        from pypto.backend.fast import FastEngine

        return FastEngine(module, self.checks, self.threads)


INTERPRETER = Engine()


def _thread_count(count: Any, name: str) -> int:
    if isinstance(count, bool) or not isinstance(count, int | np.integer):
        raise ArgumentTypeError(f"{name} must be a whole number, not {count!r}")
    if count < 1:
        raise ArgumentValueError(f"{name} must be at least 1, not {count}")
    return int(count)
