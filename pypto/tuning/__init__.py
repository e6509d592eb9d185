"""Searches a kernel's tile shapes and schedule options in the cycle model."""

from pypto.tuning.tuner import Tuning, autotune

__all__ = ["Tuning", "autotune"]
