"""Rewrites the table at the end of numerics.md from the instruction table."""

from collections import defaultdict
from pathlib import Path

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType, bf16, f16, f32, i1, i8, i16, i32, i64
from xdsl.ir import Block

from pypto.dialects import pypto
from pypto.dialects.elements import ui8, ui16, ui32, ui64
from pypto.lowering.analysis.instruction_table import Strategy, strategy, widened_type

PAGE = Path(__file__).with_name("numerics.md")
HEADING = "### Table\n"
ELEMENTS = [f32, f16, bf16, i8, ui8, i16, ui16, i32, ui32, i64, ui64, i1]
WORDS = {
    Strategy.DIRECT: "direct",
    Strategy.ON_WORDS: "words",
    Strategy.SCALAR_LOOP: "loop",
    Strategy.COMPOSITE: "formula",
}


def examples(element):
    """Each op that takes `element`, on tensors, under its name."""
    x, mask = Block(arg_types=[TensorType(held, [DYNAMIC_INDEX]) for held in (element, i1)]).args
    for kind in pypto.PYPTO.operations:
        plain = issubclass(kind, pypto.ElementwiseOp) and kind.TAKES != "anything"
        if plain and kind.accepts(element):
            yield kind.name.removeprefix("pypto."), kind(*[x] * kind.ARITY)
    for predicate in pypto.Predicate:
        yield predicate.value, pypto.CompareOp(predicate, x, x)
    yield "where", pypto.WhereOp(mask, x, x)
    for combiner in pypto.Combiner if element != i1 else ():
        yield f"reduce {combiner.value}", pypto.ReduceOp(combiner, x, 0)


def cell(op, element):
    chosen = [strategy(op, arch) for arch in ("a2a3", "a5")]
    words = (WORDS.get(how) or f"in {widened_type(op, element)}" for how in chosen)
    return " / ".join(dict.fromkeys(words))


def page():
    cells = defaultdict(dict)
    for element in ELEMENTS:
        for name, op in examples(element):
            cells[name][element] = cell(op, element)
    alike = defaultdict(list)
    for name, row in cells.items():
        alike[tuple(row.get(element, "") for element in ELEMENTS)].append(f"`{name}`")
    rows = [["Op", *map(str, ELEMENTS)], ["---"] * (len(ELEMENTS) + 1)]
    rows += [[" ".join(names), *row] for row, names in alike.items()]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return PAGE.read_text(encoding="utf-8").partition(HEADING)[0] + HEADING + "\n" + table


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
