"""The shape of a matmul's loops, and the room that it takes in each of the cube core's memories."""

from __future__ import annotations

from typing import NamedTuple

from pypto.dialects.elements import MX_BLOCK
from pypto.dialects.pypto import MatmulSchedule
from pypto.lowering.analysis.index_expr import round_up
from pypto.lowering.matmul.problem import Problem, count
from pypto.target import Target

SUM_BYTES = 4
_CHANNEL_SCALE_BYTES = 8
_SCALE_BOX = 16
_LONGEST_STRIP = 16384
"""The most rows that one load into L1 can count."""


class Plan(NamedTuple):
    """An `m` by `n` tile is summed from L1 panels of depth `panel`, each in L0 steps of depth `step`.

    A core takes `rows` by `columns` tiles together. A factor that several of them share stays in L1, for all of K.
    """

    m: int
    n: int
    panel: int
    step: int
    rows: int = 1
    columns: int = 1
    unit_flag: bool = False
    rotate_k: bool = False
    swizzle: tuple[int, int] = (1, 0)

    def __str__(self) -> str:
        kept = f", {self.rows} by {self.columns} tiles together" * (self.keeps_lhs or self.keeps_rhs)
        return f"m={self.m}, n={self.n}, k={self.step} at L0 and {self.panel} at L1{kept}"

    def schedule(self, slices: int = 1) -> MatmulSchedule:
        return MatmulSchedule(
            block=(self.m, self.n, self.panel),
            step=self.step,
            swizzle=self.swizzle,
            split_k=slices,
            resident=(self.rows, self.columns),
            unit_flag=self.unit_flag,
            rotate_k=self.rotate_k,
        )

    @property
    def keeps_lhs(self) -> bool:
        return self.columns > 1

    @property
    def keeps_rhs(self) -> bool:
        return self.rows > 1

    @property
    def keeps(self) -> tuple[bool, bool]:
        return self.keeps_lhs, self.keeps_rhs

    def within(self, problem: Problem) -> Plan:
        """With no size larger than the product needs."""
        unit, (_, m, n, k) = problem.unit, problem.sizes
        m, n, k = (1 << 30 if name in problem.unbounded else size for name, size in zip("mnk", (m, n, k), strict=True))
        step = min(self.step, round_up(k, unit))
        return Plan(
            min(self.m, round_up(m, unit)),
            min(self.n, round_up(n, unit)),
            min(round_up(self.panel, step), round_up(k, step)),
            step,
            min(self.rows, count(m, self.m)),
            min(self.columns, count(n, self.n)),
            *self[6:],
        )


def can_keep_factors(problem: Problem) -> bool:
    return "k" not in problem.unbounded and problem.sizes.k <= _LONGEST_STRIP


def l1_bytes(problem: Problem, plan: Plan) -> tuple[int, int]:
    """What stays in L1, and one slot of what streams through it."""

    def line(depth: int) -> int:
        scales = round_up(depth // MX_BLOCK, _SCALE_BOX) if problem.has_block_scales else 0
        return depth * problem.lhs.element_bytes + scales

    kept = plan.m * plan.keeps_lhs + plan.n * plan.columns * plan.keeps_rhs
    streamed = plan.m * (not plan.keeps_lhs) + plan.n * (not plan.keeps_rhs)
    epilogue = plan.n * (SUM_BYTES * problem.has_bias + _CHANNEL_SCALE_BYTES * problem.has_channel_scales)
    return kept * line(round_up(problem.sizes.k, plan.step)), streamed * line(plan.panel) + epilogue


def footprint(problem: Problem, plan: Plan) -> dict[str, int]:
    """Bytes in each memory, with one slot for each tile."""
    depth_bytes = plan.step * problem.lhs.element_bytes
    block_scales = (plan.m + plan.n) * plan.step // MX_BLOCK * problem.has_block_scales
    return {
        "acc": plan.m * plan.n * SUM_BYTES,
        "left": plan.m * depth_bytes,
        "right": plan.n * depth_bytes,
        "bias": plan.n * SUM_BYTES * problem.has_bias,
        "scaling": block_scales + plan.n * _CHANNEL_SCALE_BYTES * problem.has_channel_scales,
        "mat": sum(l1_bytes(problem, plan)),
    }


def overflow(problem: Problem, plan: Plan, target: Target) -> str | None:
    """The first memory that is too small."""
    return next((space for space, size in footprint(problem, plan).items() if size > target.capacity(space)), None)
