"""`npuarch` names the architecture that kernels are being compiled for."""

from pypto.frontend.diagnostics import unknown_name
from pypto.frontend.trace import ACTIVE
from pypto.target import Target

_ARCHITECTURES = {"a2a3": "DAV_2201", "a5": "DAV_3510"}


def __getattr__(name: str) -> str:
    if name != "npuarch":
        raise unknown_name(__name__, name, ["npuarch"])
    trace = ACTIVE.get()
    return _ARCHITECTURES[(trace.target if trace else Target.get()).arch]
