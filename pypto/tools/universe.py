"""What `xdsl-opt` finds of ours, through the `xdsl.universe` entry point."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

from xdsl.universe import Universe

from pypto.lowering.pipeline import PASSES


def _lazily(name: str) -> Callable[[], Any]:
    return lambda: resolve_name(name)


UNIVERSE = Universe(
    all_dialects={"pypto": _lazily("pypto.dialects.pypto:PYPTO"), "pto": _lazily("pypto.dialects.pto:PTO")},
    all_passes={name: partial(PASSES.__getitem__, name) for name in PASSES},
    all_targets={"pto": _lazily("pypto.backend.targets:PtoTarget"), "cpp": _lazily("pypto.backend.targets:CppTarget")},
)
