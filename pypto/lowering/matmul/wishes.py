"""What the user decided about a matmul: a `MatmulSchedule`, which is exact, or a cube tile, which is a request."""

from __future__ import annotations

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import location_of
from pypto.dialects.pypto import MatmulSchedule
from pypto.errors import CapacityError, CompileError, PyptoError
from pypto.lowering.analysis.index_expr import round_up
from pypto.lowering.matmul.plan import Plan, can_keep_factors, footprint, overflow
from pypto.lowering.matmul.problem import Problem, count
from pypto.target import Target

_MEMORIES = {"acc": "L0C", "left": "L0A", "right": "L0B", "mat": "L1", "bias": "the bias table"}
_TO_SHRINK = {
    "acc": ("m", "n"),
    "left": ("step", "m"),
    "right": ("step", "n"),
    "bias": ("n",),
    "scaling": ("step", "n", "m"),
    "mat": ("panel", "m", "n"),
}
"""For each memory, the sizes that relieve it. A depth goes first."""


def decided_by_user(op: pypto.MatmulOp, problem: Problem, target: Target) -> tuple[MatmulSchedule, str | None]:
    """The choices that are made, and a remark if they differ from the request."""
    schedule, request = op.schedule, pypto.requested_cube_tile(op)
    _check_sizes(op, problem.unit)
    if schedule.block or schedule.step or not request:
        return schedule, None
    granted, remark = _grant(request, problem, target)
    return schedule.over(granted), remark


def why_nothing_fits(op: pypto.MatmulOp, decided: MatmulSchedule, problem: Problem, target: Target) -> PyptoError:
    unit = problem.unit
    step = decided.step or unit
    smallest = Plan(*(decided.block or (unit, unit, step)), step, *(decided.resident or ())).within(problem)
    space = overflow(problem, smallest, target) or "mat"
    need = (
        f"{footprint(problem, smallest)[space]:,} bytes of {_MEMORIES.get(space, 'scaling memory')} ({space}), "
        f"and {target.name} has {target.capacity(space):,}"
    )
    if (fitting := _shrunk(smallest._replace(rows=1, columns=1), problem, target)) is None:
        return CapacityError(f"the target cannot hold even {unit}x{unit} tiles: they need {need}", location_of(op))
    hint = MatmulSchedule(block=fitting[:3], step=fitting.step)
    return CapacityError(f"{decided} needs {need}\n{hint} would fit.", location_of(op))


def check_residency(op: pypto.MatmulOp, problem: Problem) -> None:
    """`problem` may be the slices of `op`, which are shorter."""
    if op.schedule.resident not in (None, (1, 1)) and not can_keep_factors(problem):
        length = "is only known at run time" if "k" in problem.unbounded else f"of {problem.sizes.k} is too long"
        raise _refusal(op, f"a resident factor stays in L1 for all of K, and K {length}")


def _check_sizes(op: pypto.MatmulOp, unit: int) -> None:
    block, step, element = op.schedule.block, op.schedule.step, pypto.element_type(op.lhs)
    for size in (*(block or ()), step or unit):
        if size % unit:
            raise _refusal(
                op, f"tiles of {element} come in multiples of {unit}, so {size} could be {round_up(size, unit)}"
            )
    if max([*(block or ())[:2], step or 0]) > pto.MAX_EXTENT:
        raise _refusal(op, f"the cube multiplies at most {pto.MAX_EXTENT} rows, columns and depth at once")
    if block and step and block[2] % step:
        raise _refusal(op, f"a panel of depth {block[2]} is not a whole number of steps of {step}")


def _refusal(op: pypto.MatmulOp, reason: str) -> CompileError:
    return CompileError(f"{op.schedule} does not suit this matmul: {reason}", location_of(op))


def _grant(request: list[int], problem: Problem, target: Target) -> tuple[MatmulSchedule, str | None]:
    m0, m1, k0, lhs_depth, n0, n1, *rest = request
    rhs_depth = rest[0] if rest else lhs_depth
    sizes = (m0, n0, min(lhs_depth, rhs_depth), k0)
    m, n, panel, step = (
        round_up(min(size, pto.MAX_EXTENT // problem.unit * problem.unit), problem.unit) for size in sizes
    )
    wanted = Plan(m, n, panel, step, count(m1, m), count(n1, n)).within(problem)
    plan = next((plan for plan in _fallbacks(wanted, problem, target) if plan), None)
    if plan is None:
        return MatmulSchedule(), None
    # With all of K in L1 anyway, the compiler may spare loading a factor again.
    is_open = plan.rows == plan.columns == 1 and max(lhs_depth, rhs_depth) >= problem.sizes.k
    granted = MatmulSchedule(block=plan[:3], step=plan.step, resident=None if is_open else (plan.rows, plan.columns))
    return granted, f"the requested cube tile ({wanted}) does not fit on chip; using {plan}" if plan != wanted else None


def _fallbacks(wanted: Plan, problem: Problem, target: Target) -> list[Plan | None]:
    """Tiles that share the requested L1 block either keep a factor there for all of K, or become one larger tile."""
    alone = wanted._replace(rows=1, columns=1)
    merged = alone._replace(m=wanted.m * wanted.rows, n=wanted.n * wanted.columns).within(problem)
    exact = [wanted] * (wanted == alone or can_keep_factors(problem)) + [merged, alone]
    fitting = [plan for plan in exact if overflow(problem, plan, target) is None and max(plan[:2]) <= pto.MAX_EXTENT]
    return [*fitting, _shrunk(alone, problem, target, slots=2), _shrunk(alone, problem, target)]


def _shrunk(plan: Plan, problem: Problem, target: Target, slots: int = 1) -> Plan | None:
    """The plan with sizes halved until it fits, with `slots` for each factor's tiles."""
    unit = problem.unit
    room = target.replace(**{f"{s}_bytes": max(1, target.capacity(s) // slots) for s in ("left", "right", "mat")})
    while space := overflow(problem, plan, room):
        sizes = {name: size for name in _TO_SHRINK[space] if (size := getattr(plan, name)) > unit}
        if not sizes:
            return None
        name = next((depth for depth in ("step", "panel") if depth in sizes), max(sizes, key=sizes.__getitem__))
        m, n, panel, step = (
            round_up(size // 2, unit) if field == name else size
            for field, size in zip(Plan._fields, plan[:4], strict=False)
        )
        step = min(step, panel)
        plan = Plan(m, n, panel // step * step, step)
    return plan
