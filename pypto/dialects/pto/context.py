"""What an op learns from the ops around it: the architecture and the kind of core."""

from __future__ import annotations

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, Region
from xdsl.irdl import IRDLOperation, irdl_op_definition, region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.annotations import target_of
from pypto.dialects.pto.attributes import KernelKind, KernelKindAttr

KERNEL_KIND = "pto.kernel_kind"
"""On a function: the kind of core that runs it."""
ENTRY = "pto.entry"
"""On a function: the host can launch it."""


def arch_of(op: Operation) -> str:
    """The instruction set of the module around `op`, "a2a3" or "a5"."""
    module = op.get_toplevel_object()
    # Much cheaper than building the whole target, and verifiers ask often.
    if isinstance(module, Operation) and isinstance(arch := module.attributes.get("pto.target_arch"), StringAttr):
        return "a5" if arch.data == "a5" else "a2a3"
    return target_of(op).arch


def kernel_kind_of(op: Operation | None) -> KernelKind | None:
    """The kind of core that runs `op`, by the nearest section or function; None when neither says."""
    while op is not None:
        if isinstance(op, Section):
            return op.kind
        if isinstance(kind := op.attributes.get(KERNEL_KIND), KernelKindAttr):
            return kind.data
        op = op.parent_op()
    return None


def verify_core(op: Operation, kind: KernelKind) -> None:
    if (actual := kernel_kind_of(op)) not in (None, kind):
        raise VerifyException(f"this needs a {kind} core, but stands in {actual} code")


def verify_a5(op: Operation, what: str = "this instruction") -> None:
    if arch_of(op) != "a5":
        raise VerifyException(f"{what} needs the a5 target")


class Section(IRDLOperation):
    """Code that only one kind of core runs."""

    body = region_def("single_block")

    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(self, body: Region | None = None):
        super().__init__(regions=[body or Region(Block())])

    @property
    def kind(self) -> KernelKind:
        return KernelKind(self.name.rpartition(".")[2])

    @classmethod
    def parse(cls, parser: Parser) -> Section:
        body = parser.parse_region()
        section = cls(body if body.blocks else None)
        section.attributes |= parser.parse_optional_attr_dict()
        return section

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_region(self.body, print_empty_block=False)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class SectionCubeOp(Section):
    name = "pto.section.cube"


@irdl_op_definition
class SectionVectorOp(Section):
    name = "pto.section.vector"
