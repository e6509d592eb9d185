"""Each mistake in a tile program is named at the line that makes it."""

import re
from types import SimpleNamespace

import pytest

import pypto
from pypto import ComputeOp, DmaOp, Program, SyncOp

MISTAKES = [
    (lambda t: t.program.new_tile((0, 4)), r"positive integers, such as \(16, 16\), not \(0, 4\)"),
    (lambda t: t.program.new_tile((2.0, 4)), "positive integers"),
    (lambda t: t.program.new_tile((2, 2, 2, 2)), "1 to 3 axes"),
    (lambda t: t.program.new_tile((10**5000,)), "more elements than any memory"),
    (lambda t: t.program.new_tile(4, "float64"), "dtype is one of float32, .* not 'float64'"),
    (lambda t: t.program.new_tile(4, buffer_type="l2"), "buffer is one of ub, l1, l0a, l0b, l0c, not 'l2'"),
    (lambda t: t.program.new_tile(4, name=7), "name is text"),
    (lambda t: t.program.new_tile((200, 235), name="Big"), r"'Big' \(200x235 float32\).*shape \(199, 235\)"),
    (lambda t: t.program.add_op(SyncOp.barrier), "call it to make the op"),
    (lambda t: t.program.release_tile("a"), "takes a tile"),
    (lambda t: [t.program.release_tile(t.a), t.program.release_tile(t.a)], "'a'.* was released at"),
    (lambda t: t.program.release_tile(t.a) or ComputeOp.exp(t.b, t.a), "'a'.* was released at"),
    (lambda t: ComputeOp.exp(t.a, Program().new_tile(8)), "belongs to another program"),
    (lambda t: DmaOp.load(t.a), "either src, the name of a buffer, or src_addr"),
    (lambda t: DmaOp.load(t.a, "x", src_addr=0), "either src"),
    (lambda t: DmaOp.load("x", t.a), "needs a tile as dst, not 'x'"),
    (lambda t: DmaOp.store(t.b, t.a), "needs the name of a buffer in global memory as dst, not tile 'b'"),
    (lambda t: DmaOp.store("y"), "DMA_STORE needs src"),
    (lambda t: DmaOp.load(t.a, "x", size=132), r"moves 132 bytes, but tile 'a' \(4x8 float32\) has 128"),
    (lambda t: DmaOp.load(t.a, "x", size=30), "size 30, which counts bytes"),
    (lambda t: DmaOp.load(t.a, "x", size=0), "above 0"),
    (lambda t: DmaOp.load(t.a, "x", size=64 / 2), "whole number of bytes.*not 32.0"),
    (lambda t: DmaOp.load(t.a, "x", offset=-4), "from 0 up as offset"),
    (lambda t: DmaOp.load(t.a, "x", offset=6), "offset 6, which counts bytes"),
    (lambda t: DmaOp.copy(t.half, t.a), "cannot convert"),
    (lambda t: DmaOp.copy(t.line, t.a), "moves 128 bytes, but tile 'line'"),
    (lambda t: SyncOp.set_event(-1), "from 0 up as event_id"),
    (lambda t: ComputeOp.add(t.a, t.a, t.half), "one dtype.*'a'.*'half'"),
    (lambda t: ComputeOp.add(t.a, t.tall, t.b), r"shape \(4, 8\) as src1.*not tile 'tall' \(8x4"),
    (lambda t: ComputeOp.add(t.a, t.b, t.line), "as src2.*not tile 'line'"),
    (lambda t: ComputeOp.add(t.a, t.b, "c"), "needs a tile as src2"),
    (lambda t: ComputeOp.add(t.brain, t.brain, t.brain), "not tile 'brain'.*use the target a5"),
    (lambda t: ComputeOp.exp(t.ints, t.ints), "takes float16, float32 as dst"),
    (lambda t: ComputeOp.add(t.ints, t.ints, 0.5), "scalar 0.5, but tile 'ints'.* holds integers"),
    (lambda t: ComputeOp.fill(t.ints, float("nan")), "holds integers"),
    (lambda t: ComputeOp.fill(t.half, 1e9), "numbers up to 65504"),
    (lambda t: ComputeOp.cast(t.half, t.brain), "cast in two steps"),
    (lambda t: ComputeOp.cast(t.half, t.a, rounding="up"), "one of rint, round"),
    (lambda t: ComputeOp.compare(t.b, t.a, 0, "lt"), "one bit for each element"),
    (lambda t: ComputeOp.reduce_sum(t.line, t.a, axis=2), "axes 0 to 1"),
    (lambda t: ComputeOp.reduce_sum(t.line, t.a, axis=0), r"shape \(8,\) as dst"),
    (lambda t: ComputeOp.matmul(t.a, t.a, t.b), r"one K, but has tile 'a' \(4x8 float32\) and tile 'b' \(4x8"),
    (lambda t: ComputeOp.matmul(t.a, t.a, t.tall), r"shape \(4, 4\) as dst"),
    (lambda t: ComputeOp.matmul(t.ints, t.ints, t.ints), "as src1, not tile 'ints'"),
    (lambda t: ComputeOp.merge_sorted(t.a, t.b, 10), "multiple of 64"),
]


@pytest.mark.parametrize("make,message", MISTAKES, ids=[re.sub(r"\W+", "_", message)[:30] for _, message in MISTAKES])
def test_mistake(make, message):
    program = Program("a2a3")
    shapes = {"tall": (8, 4), "line": (5,)}
    dtypes = {"half": "float16", "brain": "bfloat16", "ints": "int32"}
    names = ("a", "b", *shapes, *dtypes)
    tiles = {name: program.new_tile(shapes.get(name, (4, 8)), dtypes.get(name, "float32"), name) for name in names}
    with pytest.raises(pypto.CompileError, match="(?s)" + message) as caught:
        made = make(SimpleNamespace(program=program, **tiles))
        if not isinstance(made, pypto.Tile):
            program.add_op(made)
        program.compile()
    assert caught.value.location[:2] == (__file__, make.__code__.co_firstlineno)


def test_an_unknown_op_gets_a_suggestion():
    with pytest.raises(AttributeError, match="did you mean reduce_sum"):
        ComputeOp.reducesum  # noqa: B018


def test_scratch_that_does_not_fit_is_reported_at_its_op():
    program = Program("a2a3")
    tile = program.new_tile(40_000, name="Wide")
    program.add_op(op := ComputeOp.recip(tile, tile))
    with pytest.raises(pypto.CapacityError, match=r"(?s)Wide.*scratch") as caught:
        program.compile()
    assert caught.value.location == op.location
