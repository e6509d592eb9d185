"""How each op of a device function runs in Python: by the simulator's own semantics, without its checks."""

from pypto.backend.fast.runners import cores, tiles, transfers
from pypto.backend.fast.runners.registry import Runners

__all__ = ["Runners", "cores", "tiles", "transfers"]
