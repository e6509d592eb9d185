"""The chip that kernels are being compiled for: `target` is its `Target`, and `npuarch` names its architecture."""

from typing import Any

from pypto.frontend.diagnostics import unknown_name
from pypto.frontend.trace import ACTIVE
from pypto.target import Target

_ARCHITECTURES = {"a2a3": "DAV_2201", "a5": "DAV_3510"}


def __getattr__(name: str) -> Any:
    if name not in ("npuarch", "target"):
        raise unknown_name(__name__, name, ["npuarch", "target"])
    target = trace.target if (trace := ACTIVE.get()) else Target.get()
    return target if name == "target" else _ARCHITECTURES[target.arch]
