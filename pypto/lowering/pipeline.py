"""`pypto-pipeline`: the whole lowering. Each pass leaves alone what is already past it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self, get_type_hints

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec
from xdsl.utils.hints import isa, type_repr

from pypto.dialects.annotations import location_of, options_of
from pypto.errors import ArgumentTypeError, ArgumentValueError, CompileError, PyptoError
from pypto.lowering.align_factors import AlignFactorsPass
from pypto.lowering.allocate import AllocatePass
from pypto.lowering.chain_products import ChainProductsPass
from pypto.lowering.chain_tiles import ChainTilesPass
from pypto.lowering.collapse_loops import CollapseLoopsPass
from pypto.lowering.decompose import DecomposePass
from pypto.lowering.distribute import DistributePass
from pypto.lowering.fold_matmul import FoldMatmulPass
from pypto.lowering.fuse import FusePass
from pypto.lowering.hoist_loads import HoistLoadsPass
from pypto.lowering.insert_sync import InsertSyncPass
from pypto.lowering.join_launches import JoinLaunchesPass
from pypto.lowering.keep_on_chip import KeepOnChipPass
from pypto.lowering.merge_k_loops import MergeKLoopsPass
from pypto.lowering.move_reshapes import MoveReshapesPass
from pypto.lowering.multi_buffer import MultiBufferPass
from pypto.lowering.normalize import NormalizePass
from pypto.lowering.offload import OffloadPass
from pypto.lowering.order_phases import OrderPhasesPass
from pypto.lowering.outline import OutlinePass
from pypto.lowering.overlap_cores import OverlapCoresPass
from pypto.lowering.reserve_tiles import ReserveTilesPass
from pypto.lowering.schedule_matmul import ScheduleMatmulPass
from pypto.lowering.share_rows import ShareRowsPass
from pypto.lowering.simplify import SimplifyPass
from pypto.lowering.split_concats import SplitConcatsPass
from pypto.lowering.split_cores import SplitCoresPass
from pypto.lowering.split_k import SplitKPass
from pypto.lowering.split_reductions import SplitReductionsPass
from pypto.lowering.sum_products import SumProductsPass
from pypto.lowering.tile import TilePass

_STEPS: tuple[type[ModulePass], ...] = (
    NormalizePass,
    MergeKLoopsPass,
    FoldMatmulPass,
    SplitKPass,
    SplitConcatsPass,
    DecomposePass,
    SimplifyPass,
    AlignFactorsPass,
    MoveReshapesPass,
    SplitReductionsPass,
    SumProductsPass,
    ChainTilesPass,
    OrderPhasesPass,
    FusePass,
    ChainProductsPass,
    OffloadPass,
    CollapseLoopsPass,
    ShareRowsPass,
    OverlapCoresPass,
    ReserveTilesPass,
    ScheduleMatmulPass,
    TilePass,
    KeepOnChipPass,
    DistributePass,
    HoistLoadsPass,
    JoinLaunchesPass,
    SplitCoresPass,
    OutlinePass,
    MultiBufferPass,
    AllocatePass,
    InsertSyncPass,
)

OPTIONS: dict[str, type[ModulePass]] = {field.name: step for step in _STEPS for field in fields(step)}
"""Each option of the pipeline, and the last pass that takes it."""


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as their passes take them."""
    if not isinstance(options, Mapping):
        raise ArgumentTypeError(f"the options must be a dict, not {options!r}")
    checked = {}
    for name, value in options.items():
        if name not in OPTIONS:
            raise ArgumentValueError(f"unknown option {name!r}; the options are {', '.join(OPTIONS)}")
        checked[name] = tuple(value) if isinstance(value, list) else value
        if not isa(checked[name], hint := get_type_hints(OPTIONS[name])[name]):
            raise ArgumentTypeError(f"the option {name} must be {type_repr(hint)}, not {value!r}")
    return checked


@dataclass(frozen=True)
class PyptoPipelinePass(ModulePass):
    """Takes the options of all its passes. They override any that the module records."""

    name = "pypto-pipeline"

    auto_sync: bool = True
    """Without it, the program runs with just the sync that its author wrote."""
    options: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def from_spec(cls, spec: ArgSpec) -> Self:
        given = spec.normalize_parameter_names().parameters
        options = [
            (name, getattr(step.from_spec(ArgSpec(step.name, {name: given.pop(name)})), name))
            for name, step in OPTIONS.items()
            if name in given
        ]
        if unknown := sorted(set(given) - {"auto_sync"}):
            raise ArgumentValueError(f"unknown option {unknown[0]!r}; the options are auto_sync, {', '.join(OPTIONS)}")
        return cls(super().from_spec(ArgSpec(spec.name, given)).auto_sync, tuple(options))

    def passes(self, module: ModuleOp) -> list[ModulePass]:
        """The steps that lower this module."""
        try:
            options = checked_options(options_of(module)) | dict(self.options)
        except PyptoError as error:
            raise CompileError(error.message, location_of(module)) from None
        return [
            step(**{name: value for name, value in options.items() if name in step.__dataclass_fields__})
            for step in _STEPS
            if self.auto_sync or step is not InsertSyncPass
        ]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in self.passes(op):
            step.apply(ctx, op)


PASSES: dict[str, type[ModulePass]] = {step.name: step for step in _STEPS} | {PyptoPipelinePass.name: PyptoPipelinePass}
