"""Writes instructions.md from the op definitions."""

from itertools import groupby
from pathlib import Path

from xdsl.irdl import OptionalDef, VariadicDef

from pypto.dialects import pto
from pypto.dialects.pto.dtypes import names

FAMILIES = {
    "transfer": "Transfers",
    "matmul": "Matrix products",
    "elementwise": "Arithmetic",
    "bitwise": "Logic and shifts",
    "reduce": "Reductions",
    "broadcast": "Broadcasts",
    "select": "Comparison and selection",
    "convert": "Conversions",
    "fill": "Fills",
    "permute": "Rearranging",
    "sort": "Sorting",
    "scalar": "Single elements",
    "fifo": "Queues",
    "special": "Other A5 instructions",
    "debug": "Debugging",
}
INTRODUCTION = """\
# Instructions

Every instruction of the [`pto` dialect](pto-dialect.md). `python docs/generate_instructions.py` writes this page from \
the op definitions.

- **Operands** are in the order of the text: the `ins`, then `dst`. `[x]` is optional, and `tmp` is a vec tile that \
the instruction overwrites. Attributes follow in braces.
- **Types** are those of A2/A3; A5 also takes those after the `+`.
- **In place** lists the sources that dst may lie exactly over. Any other overlap with dst or `tmp` is a hazard.
- "varies" means that the answer depends on the operands or the chip. A move's pipe is that of its [path](#data-paths).
"""


def family_of(op):
    return op.__module__.rpartition(".")[2]


def overrides(op, method):
    return getattr(op, method) is not getattr(pto.Instruction, method)


def operands(op):
    definition = op.get_irdl_definition()
    fields = [
        f"[{name}]" if isinstance(kind, OptionalDef) else f"{name}..." if isinstance(kind, VariadicDef) else name
        for name, kind in definition.operands
    ]
    return f"`{', '.join(fields)}`" + (f" {{{', '.join(definition.properties)}}}" if definition.properties else "")


def row(op):
    later = op.DTYPES.a5 - op.DTYPES.a2a3
    return [
        f"`{op.name.removeprefix('pto.')}`",
        operands(op),
        " ".join(op.__doc__.split()),
        f"{names(op.DTYPES.a2a3)} + {names(later)}".strip() if later else names(op.DTYPES.a2a3),
        "varies" if overrides(op, "pipe") else op.PIPE.name,
        "varies" if overrides(op, "in_place_sources") else ", ".join(op.IN_PLACE),
    ]


def table(title, heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return f"\n## {title}\n\n" + "".join(
        f"| {' | '.join(c.replace('|', chr(92) + '|') for c in line)} |\n" for line in lines
    )


def page():
    instructions = [op for op in pto.PTO.operations if issubclass(op, pto.Instruction)]
    instructions.sort(key=lambda op: list(FAMILIES).index(family_of(op)))
    heading = ["Instruction", "Operands", "Result", "Types", "Pipe", "In place"]
    text = INTRODUCTION
    for family, ops in groupby(instructions, family_of):
        text += table(FAMILIES[family], heading, map(row, ops))
    moves = [op for op in instructions if issubclass(op, pto.Move)]
    paths = [
        [
            *route,
            path.pipe.name,
            ", ".join(row(op)[0] for op in moves if route in op.ROUTES),
            "A5" if path.a5_only else "all",
        ]
        for route, path in pto.PATHS.items()
    ]
    text += table("Data paths", ["From", "To", "Pipe", "Instructions", "Chips"], paths)
    conversions = [[str(source), names(to.a2a3), names(to.a5 - to.a2a3)] for source, to in pto.CONVERSIONS.items()]
    return text + table("What `tcvt` converts", ["From", "To", "On A5 also to"], conversions)


if __name__ == "__main__":
    Path(__file__).with_name("instructions.md").write_text(page(), encoding="utf-8")
