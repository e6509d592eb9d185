"""Straight-line tile programs: their model, their text, the check of their sync, and their translation to `pto`."""

from pypto.assembly.model import Listing
from pypto.assembly.reader import is_assembly, parse_assembly
from pypto.assembly.translation import translate
from pypto.assembly.writer import print_assembly

__all__ = ["Listing", "is_assembly", "parse_assembly", "print_assembly", "translate"]
