"""What must hold for every op of the pto dialect, checked on the examples of the round-trip files."""

import re
import runpy
from pathlib import Path

import pytest
from xdsl.dialects import test
from xdsl.dialects.builtin import f32, f64, i32
from xdsl.traits import is_side_effect_free
from xdsl.transforms.dead_code_elimination import would_be_trivially_dead
from xdsl.utils.exceptions import VerifyException

from pypto.dialects import pto
from pypto.dialects.elements import ui64
from pypto.driver.parsing import parse_module
from pypto.target import Target

ROOT = Path(__file__).parents[3]
TREE = ROOT / "tests/filecheck/dialects/pto"
MODULES = [
    parse_module(chunk)
    for name in ("instructions.mlir", "structure.mlir")
    for chunk in (TREE / name).read_text().split("// -----")
]
OPS = [op for module in MODULES for op in module.walk()]
INSTRUCTIONS = pytest.mark.parametrize(
    "op", [op for op in OPS if isinstance(op, pto.Instruction)], ids=lambda op: op.name
)


def value(type):
    return test.TestOp(result_types=[type]).results[0]


def vec(rows=64, cols=64):
    return value(pto.TileBufType.vec(f32, rows, cols))


def rejects(op, operands):
    original = list(op.operands)
    op.operands = operands
    try:
        op.verify_()
    except VerifyException:
        return True
    finally:
        op.operands = original
    return False


def test_every_op_has_a_round_trip():
    assert {op.name for op in pto.PTO.operations} <= {op.name for op in OPS}


@INSTRUCTIONS
def test_verifier_refuses_wrong_operands(op):
    operands = list(op.operands)
    stray = value(pto.TileBufType.bias(ui64, 4))
    for position, operand in enumerate(operands):
        swapped = [stray if other == position else kept for other, kept in enumerate(operands)]
        assert rejects(op, swapped), f"operand {position} may be a bias tile"
        if isinstance(operand.type, pto.TileBufType):
            swapped[position] = value(i32)
            assert rejects(op, swapped) or op.name == "pto.tmov", f"operand {position} may be a scalar"
    if operands:
        assert rejects(op, operands[:1] if len(operands) > 1 else operands * 2)
    if f64 not in op.dtypes("a5") and op.subject() in operands:
        doubles = {
            operand: value(operand.type.replace(element_type=f64))
            for operand in operands
            if isinstance(operand.type, pto.TileBufType)
        }
        assert rejects(op, [doubles.get(operand, operand) for operand in operands])


@INSTRUCTIONS
def test_description_is_complete(op):
    arch = pto.arch_of(op)
    memory = {
        operand for operand in op.operands if isinstance(operand.type, pto.TileBufType | pto.ViewType | pto.PtrType)
    }
    touched = {*op.reads(), *op.writes(), *op.scratch()}
    assert touched >= memory or isinstance(op, pto.TGetScaleAddrOp)
    assert set(op.in_place_sources(arch)) <= set(op.reads())
    assert op.pipe(arch) in pto.PIPES[op.core() or pto.KernelKind.VECTOR]
    assert op.cycles(Target.get(arch), lambda tile: tile.type.shape).work > 0
    assert not is_side_effect_free(op)
    assert not would_be_trivially_dead(op) or isinstance(op, pto.ScalarRead)
    if not isinstance(op, pto.QueueOp):
        spelled = set(re.findall(r"\w+", op.cpp(lambda operand: operand.name_hint)))
        assert spelled >= {operand.name_hint for operand in op.operands}


@pytest.mark.parametrize(
    "make,published",
    [
        (lambda: pto.TAddOp(vec(), vec(), vec()), 160),
        (lambda: pto.TMulOp(vec(), vec(), vec()), 168),
        (lambda: pto.TExpOp(vec(), vec()), 159),
        (lambda: pto.TRowSumOp(vec(), vec(), vec()), 492),
        (lambda: pto.TRowMaxOp(vec(), vec(), vec()), 480),
        (lambda: pto.TColSumOp(vec(), vec()), 1263),
        (lambda: pto.TRowExpandOp(vec(), vec()), 933),
    ],
)
def test_vector_costs_are_near_the_vendors_check_points(make, published):
    assert sum(make().cycles(Target(), lambda tile: (64, 64))) == pytest.approx(published, rel=0.1)


def test_scratch_is_written_and_an_accumulator_is_read():
    src, tmp, dst = vec(), vec(), vec()
    reduction = pto.TRowSumOp(src, tmp, dst)
    assert (reduction.reads(), reduction.scratch(), reduction.writes()) == ((src,), (tmp,), (dst,))
    assert pto.TRowSumOp(src, src, dst).reads() == (src,)
    assert pto.TAxpyOp(src, value(f32), dst).reads() == (src, dst)


def test_answers_follow_the_architecture():
    src, dst = vec(), vec()
    assert [pto.TRecipOp(src, dst).in_place_sources(arch) for arch in ("a2a3", "a5")] == [(), (src,)]
    assert [pto.TScatterOp(src, src, dst).pipe(arch) for arch in ("a2a3", "a5")] == [pto.Pipe.S, pto.Pipe.V]


def test_mask_patterns_keep_their_columns():
    kept = {pattern.name: list(range(8))[pattern.columns] for pattern in pto.MaskPattern}
    assert (kept["P0101"], kept["P1010"], kept["P0001"], kept["P1000"]) == ([0, 2, 4, 6], [1, 3, 5, 7], [0, 4], [3, 7])
    assert kept["P1111"] == list(range(8))


def test_the_instruction_table_in_the_docs_is_current():
    page = runpy.run_path(str(ROOT / "docs/generate_instructions.py"))["page"]()
    assert (ROOT / "docs/instructions.md").read_text() == page, "run python docs/generate_instructions.py"
