"""The emitters, as `-t` options of `pypto-opt` and `xdsl-opt`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target

from pypto.backend import emit


class _EmitterTarget(Target):
    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        output.write(emit(module, self.name))


@dataclass(frozen=True)
class PtoTarget(_EmitterTarget):
    name = "pto"


@dataclass(frozen=True)
class CppTarget(_EmitterTarget):
    name = "cpp"
