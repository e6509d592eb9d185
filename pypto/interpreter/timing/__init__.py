"""The cycle model. It computes no values: see docs/cycle-model.md."""

from pypto.interpreter.ordering import PIPES
from pypto.interpreter.timing.model import CycleModel
from pypto.interpreter.timing.profile import KernelProfile, Profile, Site
from pypto.interpreter.timing.trace import Footprint, Trace

__all__ = ["PIPES", "CycleModel", "Footprint", "KernelProfile", "Profile", "Site", "Trace"]
