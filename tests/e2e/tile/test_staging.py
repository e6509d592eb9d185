"""Transfers and products between all the buffers, whether or not the chip has the path."""

import itertools
import random as chance
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from program_api import add, check, random, run

import pypto
from pypto import ComputeOp, DmaOp, Program, SyncOp

BUFFERS = ["ub", "l1", "l0a", "l0b", "l0c"]


def product(a, b, dtype=np.float32):
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(dtype)


@pytest.mark.parametrize("buffers", list(itertools.product(BUFFERS, BUFFERS)), ids="-from-".join)
def test_copies_between_any_buffers(buffers):
    a = random(5, 19)
    check(DmaOp.copy, a, a, buffers=buffers)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, ml_dtypes.bfloat16, np.int64])
def test_copies_keep_the_order_of_elements_in_another_shape(dtype):
    a = random(2, 3, 7, dtype=dtype)
    check(DmaOp.copy, a.reshape(6, 7), a, buffers=["l1", "ub"])


@pytest.mark.parametrize(
    "buffers",
    [("ub", "ub", "ub"), ("l0c", "l0a", "l0b"), ("l1", "l1", "l1"), ("l0a", "l0b", "l0c"), ("ub", "l0a", "l1")],
    ids="-".join,
)
@pytest.mark.parametrize("dtype,result", [(np.float16, np.float16), (np.float32, np.float32), (np.int8, np.int32)])
def test_products_in_any_buffers(buffers, dtype, result):
    a, b = random(15, 17, dtype=dtype), random(17, 33, dtype=dtype)
    check(ComputeOp.matmul, product(a, b, result), a, b, buffers=buffers)


@pytest.mark.parametrize("target", ["a2a3", "a5"])
@pytest.mark.parametrize("buffer", ["ub", "l0c"])
def test_products_accumulate(buffer, target):
    a, b = random(1, 40, dtype=ml_dtypes.bfloat16), random(40, 3, dtype=ml_dtypes.bfloat16)

    def twice(*tiles):
        return [ComputeOp.matmul(*tiles), ComputeOp.matmul(*tiles, accumulate=True)]

    check(twice, 2 * product(a, b), a, b, buffers=[buffer], target=target)


@pytest.mark.parametrize("buffer", ["ub", "l0c"])
def test_a5_multiplies_8_bit_floats(buffer):
    a, b = random(5, 40, dtype=ml_dtypes.float8_e4m3fn), random(40, 7, dtype=ml_dtypes.float8_e4m3fn)
    check(ComputeOp.matmul, product(a, b), a, b, buffers=[buffer], target="a5")


@pytest.mark.parametrize("left,right", [((3, 5, 7), (3, 7, 9)), ((3, 5, 7), (7, 9)), ((5, 7), (3, 7, 9))])
def test_batched_products(left, right):
    a, b = random(*left), random(*right)
    check(ComputeOp.matmul, product(a, b), a, b, buffers=["l0c", "l1"])


@pytest.mark.parametrize(
    "m,k,n,buffers",
    [(300, 250, 270, ["ub", "ub", "l1"]), (3, 5000, 2, []), (100, 200, 700, ["l1", "l0a", "l1"])],
)
def test_products_larger_than_l0(m, k, n, buffers):
    a, b = random(m, k, dtype=np.float16), random(k, n, dtype=np.float16)
    check(ComputeOp.matmul, product(a, b), a, b, buffers=buffers, target="ascend910")


def test_the_chips_own_paths_need_no_workspace():
    program = Program()
    a1, b1, a0, b0 = (program.new_tile((32, 32), "float16", buffer_type=at) for at in ("l1", "l1", "l0a", "l0b"))
    c = program.new_tile((32, 32), buffer_type="l0c")
    add(program, DmaOp.load(a1, "a"), DmaOp.load(b1, "b"), DmaOp.copy(a0, a1), DmaOp.copy(b0, b1))
    kernel = add(program, ComputeOp.matmul(c, a0, b0), DmaOp.store("c", c)).compile_to_kernel()
    a, b, out = random(32, 32, dtype=np.float16), random(32, 32, dtype=np.float16, seed=1), random(32, 32)
    assert kernel.run(a, b, out)[1].gm_bytes == a.nbytes + b.nbytes + out.nbytes
    np.testing.assert_array_equal(out, product(a, b))


@pytest.mark.parametrize("target", ["a2a3", "a5"])
def test_one_core_may_feed_the_other_many_times_without_an_answer(target):
    program = Program(target)
    cube, vector = program.new_tile(8, buffer_type="l1"), program.new_tile(8)
    add(program, DmaOp.load(cube, "x"))
    for step in range(20):
        add(program, DmaOp.store(f"t{step}", cube), DmaOp.load(vector, f"t{step}"))
    x, y = random(8), random(8, seed=1)
    run(add(program, DmaOp.store("y", vector)), {"x": x}, {"y": y, **{f"t{n}": y.copy() for n in range(20)}})
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize("buffer", BUFFERS)
@pytest.mark.parametrize("count", [3, 22, 25])
def test_partial_transfers_move_the_leading_elements(buffer, count):
    program = Program()
    tile, sums = program.new_tile((4, 11), buffer_type=buffer), program.new_tile(4)
    add(program, DmaOp.load(tile, "x"), DmaOp.load(tile, "x", offset=4 * 50, size=4 * count))
    add(program, ComputeOp.reduce_sum(sums, tile, axis=1), DmaOp.store("sums", sums))
    add(program, DmaOp.store("y", tile, offset=4, size=4 * (count + 1)))
    x, y, out = random(80), np.zeros(40, np.float32), random(4)
    run(program, {"x": x}, {"y": y, "sums": out})
    expected = np.concatenate([x[50 : 50 + count], x[count:44]])
    np.testing.assert_array_equal(out, expected.reshape(4, 11).sum(1))
    np.testing.assert_array_equal(y, [0, *expected[: count + 1], *[0] * (38 - count)])


def test_neighbouring_tiles_in_l1_keep_apart():
    program = Program()
    tiles = [program.new_tile(40, buffer_type="l1") for _ in range(3)]
    add(program, *(DmaOp.load(tile, "x", offset=160 * place) for place, tile in enumerate(tiles)))
    add(program, *(DmaOp.store("y", tile, offset=160 * place) for place, tile in enumerate(tiles)))
    run(program, {"x": (x := random(120))}, {"y": (y := np.zeros_like(x))})
    np.testing.assert_array_equal(y, x)


def test_a_tile_that_is_kept_in_gm_gets_a_remark():
    program = Program()
    tile = program.new_tile((4, 4), name="Factor", buffer_type="l0a")
    (remark,) = add(program, DmaOp.load(tile, "x"), DmaOp.store("y", tile)).compile_to_kernel().remarks
    assert remark.startswith(f"{tile.location}: L0A cannot serve every use of tile 'Factor'")


def test_more_rows_than_one_transfer_can_count():
    a = random(4100, 3)
    check(partial(ComputeOp.reduce_max, axis=0), a.max(0), a)


@pytest.mark.parametrize("buffer", ["ub", "l1"])
def test_one_buffer_holds_tiles_of_several_dtypes(buffer):
    program = Program()
    floats, halves = program.new_tile((3, 3), buffer_type=buffer), program.new_tile(5, "float16")
    sums = program.new_tile(3)
    add(program, DmaOp.load(floats, "packed"), DmaOp.load(halves, "packed", offset=36))
    add(program, ComputeOp.reduce_sum(sums, floats, 0), DmaOp.store("out", sums), DmaOp.store("out", halves, offset=12))
    a, b, out = random(3, 3), random(5, dtype=np.float16), np.zeros(11, np.int16)
    run(program, {"packed": np.frombuffer(a.tobytes() + b.tobytes(), np.uint8)}, {"out": out})
    assert out.tobytes() == a.sum(0).tobytes() + b.tobytes()


def random_program(seed):
    """Ops on square tiles in any buffers, with what they leave in one buffer of GM when run in order."""
    rng, program = chance.Random(seed), Program(chance.Random(seed).choice(["a2a3", "a5"]))
    side = rng.choice([5, 8, 16, 19])
    size, memory, held = side * side, random(4 * side * side, seed=seed), {}
    start = memory.copy()

    def declare():
        tile = program.new_tile((side, side), buffer_type=rng.choice(["ub", "ub", *BUFFERS]))
        program.add_op(DmaOp.load(tile, "gm", offset=4 * (at := rng.randrange(3 * size))))
        held[tile] = memory[at : at + size].reshape(side, side).copy()

    for _ in range(4):
        declare()
    for _ in range(14):
        dst, a, b = rng.choices(list(held), k=3)
        at, count = rng.randrange(3 * size), rng.choice([size, size, size, rng.randint(1, size)])
        match rng.randrange(8):
            case 0:
                program.add_op(DmaOp.load(dst, "gm", offset=4 * at, size=4 * count))
                held[dst].flat[:count] = memory[at : at + count]
            case 1:
                program.add_op(DmaOp.store("gm", a, offset=4 * at, size=4 * count))
                memory[at : at + count] = held[a].flat[:count]
            case 2:
                program.add_op(DmaOp.copy(dst, a, size=4 * count))
                held[dst].flat[:count] = held[a].flat[:count]
            case 3 if abs(held[a]).max() * abs(held[b]).max() <= 16 and not (held[a] % 0.25 + held[b] % 0.25).any():
                program.add_op(ComputeOp.matmul(dst, a, b, accumulate=(keeps := rng.random() < 0.3)))
                held[dst] = held[a] @ held[b] + keeps * held[dst]
            case 4:
                program.add_op(ComputeOp.max(dst, a, b))
                held[dst] = np.maximum(held[a], held[b])
            case 5:
                program.add_op(ComputeOp.transpose(dst, a))
                held[dst] = held[a].T.copy()
            case 6:
                program.release_tile(dst)
                del held[dst]
                declare()
            case _:
                program.add_op(SyncOp.barrier())
    for place, tile in enumerate(list(held)[:2]):
        program.add_op(DmaOp.store("gm", tile, offset=4 * place * size))
        memory[place * size : (place + 1) * size] = held[tile].ravel()
    return program, start, memory


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_mean_what_they_would_in_order(seed):
    program, memory, expected = random_program(seed)
    text = program.compile()
    pypto.Program.from_asm(text).compile_to_kernel(auto_sync=False)(memory)
    np.testing.assert_array_equal(memory, expected)
