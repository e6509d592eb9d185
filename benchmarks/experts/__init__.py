"""Published expert schedules as `pto` programs with hand-placed flags: yardsticks for the model and the compiler."""

from .attention import f1
from .expert import Expert
from .gemm import g1, g1_serves, g2, g3, laid_out
from .published import ROWS, Row

__all__ = ["ROWS", "Expert", "Row", "f1", "g1", "g1_serves", "g2", "g3", "laid_out"]
