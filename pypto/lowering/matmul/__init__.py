"""The schedule of a matrix product: what it can be, what it costs, and which to take."""

from pypto.lowering.matmul.choice import candidate_schedules
from pypto.lowering.matmul.order import tile_position
from pypto.lowering.matmul.parts import multiply_part

__all__ = ["candidate_schedules", "multiply_part", "tile_position"]
