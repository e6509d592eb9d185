"""Runs programs on xDSL's interpreter: values, checks and cycles."""

from pypto.interpreter.simulator import Simulator, entry_of, simulate
from pypto.interpreter.timing import Profile

__all__ = ["Profile", "Simulator", "entry_of", "simulate"]
