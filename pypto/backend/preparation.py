"""What both emitters start from: a copy of the program that holds nothing of the simulator's."""

from __future__ import annotations

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr, TensorType, i64
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import Pure

from pypto.backend.identifiers import function_name
from pypto.dialects import pto, pypto
from pypto.dialects.annotations import location_of, recorded_names
from pypto.errors import CompileError
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.normalize import NormalizePass


def prepare(module: ModuleOp) -> ModuleOp:
    """A copy without our checks and the arithmetic that only they used, whose functions have safe names."""
    module = module.clone()
    NormalizePass().apply(Context(), module)
    for op in module.walk():
        if isinstance(op, pypto.StageOp | pypto.DeviceOp) or any(isinstance(r.type, TensorType) for r in op.results):
            raise CompileError(f"{op.name} is not lowered yet; run pypto-pipeline before emitting", location_of(op))
    for op in list(module.walk(reverse=True)):
        is_unused = op.has_trait(Pure) and op.results and all(result.first_use is None for result in op.results)
        if isinstance(op, pypto.CheckRangeOp | pypto.CheckIndicesOp) or (is_unused and not op.regions):
            op.detach()
            op.erase()
    _rename_functions(module)
    for function in functions_of(module):
        for argument, name in zip(function.body.blocks[0].args, recorded_names(function), strict=False):
            if argument.is_valid_name(name):
                argument.name_hint = name
    if pto.arch_of(module) == "a2a3":
        _pass_semaphores(module)
    return module


def _pass_semaphores(module: ModuleOp) -> None:
    """On A2/A3 a launched function that signals within its group takes the semaphores' address, last."""
    launched = {op.callee.root_reference for op in module.walk() if isinstance(op, pypto.LaunchOp)}
    for function in functions_of(module):
        kinds = {type(op) for op in function.walk()}
        if function.sym_name in launched and kinds & {pto.SyncSetOp, pto.SyncWaitOp} and pto.SetFftsOp not in kinds:
            body = function.body.blocks[0]
            address = body.insert_arg(pto.PtrType(i64), len(body.args))
            address.name_hint = "ffts"
            Rewriter.insert_op(pto.SetFftsOp(address), InsertPoint.at_start(body))
            function.update_function_type()


def functions_of(module: ModuleOp) -> list[func.FuncOp]:
    return [op for op in module.walk() if isinstance(op, func.FuncOp) and op.body.blocks]


def launchable(module: ModuleOp) -> list[func.FuncOp]:
    """The device functions that are launched rather than called."""
    called = {op.callee.root_reference for op in module.walk() if isinstance(op, func.CallOp)}
    hosts = host_functions(module)
    return [function for function in functions_of(module) if function not in hosts and function.sym_name not in called]


def _rename_functions(module: ModuleOp) -> None:
    renamed: dict[StringAttr, str] = {}
    for function in functions_of(module):
        renamed[function.sym_name] = function_name(function.sym_name.data, renamed.values())
        function.sym_name = StringAttr(renamed[function.sym_name])
    for op in module.walk():
        for key, value in op.properties.items():
            if isinstance(value, SymbolRefAttr) and value.root_reference in renamed:
                op.properties[key] = SymbolRefAttr(renamed[value.root_reference])
