"""The fast engine: runs a lowered program as generated code, and leaves its checks to the simulator."""

from pypto.backend.fast.engine import FastEngine

__all__ = ["FastEngine"]
