"""Windows, indices, aliases and arguments: what they reach, and what is refused."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tile_kernels import Kernel, Value, faulty, numbers, tile_type

from pypto.errors import CapacityError, CompileError, OutOfBoundsError, PyptoError

SHAPE = (8, 16)


@faulty(OutOfBoundsError, "writes elements 1 to 128 of argument 'out', which has 128 elements")
def test_bounds_are_those_of_the_bytes_touched(fault):
    k, out = Kernel(), np.zeros(128, "f")
    declared = k.window(k.argument(out, "out"), (1000, 1000), (16, 1))
    corner = f"offsets = [{k.constant(0)}, {k.constant(int(fault))}], sizes = [{k.constant(8)}, {k.constant(16)}]"
    window = k.define(f"pto.partition_view {declared}, {corner} : {declared.type} -> {declared.type}", declared.type)
    k.op("tstore", [k.load(numbers(SHAPE))], window)
    try:
        k.run()
    finally:
        assert_array_equal(out, numbers(SHAPE).ravel() * (not fault))


@faulty(OutOfBoundsError, "reads elements -1 to 6 of argument 'x'")
def test_pointers_move_by_elements(fault):
    k = Kernel()
    x = k.argument(np.arange(16, dtype="f"), "x")
    moved = k.define(f"pto.addptr {x}, {k.constant(-1 if fault else 3)} : {x.type} -> {x.type}", x.type)
    result = k.store(k.op("tload", [k.window(x._replace(name=moved.name), (1, 8))], k.tile((1, 8))))
    k.run()
    assert result.tolist() == [list(range(3, 11))]


def test_leading_axes_fold_into_rows():
    k, x, out = Kernel(), numbers((3, 6, 16)), np.zeros((4, 2, 16), "f")
    tile = k.op("tload", [k.window(k.argument(x), (2, 4, 16), (96, 16, 1), (1, 2, 0))], k.tile(SHAPE))
    k.op("tstore", [tile], k.window(k.argument(out), (2, 4, 16), (16, 32, 1)))
    k.op("tprefetch", [k.window(k.argument(x), SHAPE)], k.tile(SHAPE))
    k.run()
    assert_array_equal(out, x[1:, 2:].swapaxes(0, 1))


@faulty(CompileError, "contiguous")
def test_a_row_must_be_contiguous_in_gm(fault):
    k = Kernel()
    k.op("tload", [k.window(k.argument(numbers((16, 16))), SHAPE, (32, 1 + fault))], k.tile(SHAPE))
    k.run()


@pytest.mark.parametrize(
    "mode,expected", [("clamp", [10, 13, 17, 17]), ("wrap", [17, 13, 10, 11]), ("zero", [0, 13, 0, 0])]
)
def test_gathers_outside_their_window(mode, expected):
    k = Kernel()
    sources = [k.window(k.argument(np.arange(10, 30)), (1, 8)), k.load(np.int32([[-1, 3, 8, 9]]), (1, 8))]
    result = k.store(
        k.op("mgather", sources, k.tile((1, 8), "l", valid=(1, 4)), f"gatherOob = #pto<gather_oob {mode}>")
    )
    k.run()
    assert result.tolist() == [expected]


@faulty(OutOfBoundsError, "index 4", "argument 'out', which has 4 elements")
@pytest.mark.parametrize("mode,expected", [("none", [1, 4, 1, 3]), ("add", [1, 10, 1, 4]), ("max", [1, 5, 1, 3])])
def test_scatters(fault, mode, expected):
    k, out = Kernel(), np.ones(4, "f")
    sources = [k.load(np.float32([[5, 3, 4]]), (1, 8)), k.load(np.int32([[1, 3 + fault, 1]]), (1, 8))]
    window = k.window(k.argument(out, "out"), (1, 4))
    k.op("mscatter", sources, window, f"scatterAtomicOp = #pto<scatter_atomic_op {mode}>")
    k.run()
    assert out.tolist() == expected


@faulty(OutOfBoundsError, "index 9 is outside axis 0 of 'table', whose size is 9")
def test_indices_are_checked_against_their_own_axis(fault):
    k = Kernel()
    indices = k.load(np.int32([[0, 8 + fault]]), (1, 8))
    k.add(f"pypto.check_indices {indices} in {k.constant(9)} of \"axis 0 of 'table'\" : {indices.type}")
    k.run()


@faulty(OutOfBoundsError, "128")
@pytest.mark.parametrize("access", ["tgetval", "load_scalar", "tgather", "textract"])
def test_offsets_into_a_tile_or_an_array(fault, access):
    k = Kernel()
    tile, offset = k.load(numbers((1, 128))), k.argument(127 + fault)
    if access == "tgetval":
        k.get(tile, offset)
    elif access == "load_scalar":
        k.define(f"pto.load_scalar {k.argument(numbers(SHAPE))}[{offset}] : !pto.ptr<f32> -> f32", "f32")
    elif access == "tgather":
        k.op(access, [tile, k.load(np.full((1, 8), 127 + fault, "i")), k.tile((1, 8), "i")], k.tile((1, 8)))
    else:
        k.op(access, [tile, k.constant(0), offset], k.tile((1, 8), valid=(1, 1)))
    k.run()


@pytest.mark.parametrize(
    "loaded,result,error,message",
    [
        ((8, 8), (8, 8), CompileError, "window is 8x9, but the tile's valid region is 8x8"),
        ((0, 9), (0, 9), CompileError, "empty"),
        ((8, 9), (9, 9), OutOfBoundsError, "9x9 does not fit"),
    ],
)
def test_valid_regions_at_run_time(loaded, result, error, message):
    k = Kernel()
    x = k.op("tload", [k.window(k.argument(numbers(SHAPE)), (8, 9))], k.tile(SHAPE, valid=loaded, dynamic=True))
    k.op("tabs", [x], k.tile(SHAPE, valid=result, dynamic=True))
    with pytest.raises(error, match=rf"kernel.pto:\d+.*{message}"):
        k.run()


@pytest.mark.parametrize("address,error", [(4, CompileError), (-32, CompileError), (184 * 1024 - 32, CapacityError)])
def test_addresses_at_run_time(address, error):
    k = Kernel()
    at = k.define(f"arith.index_cast {k.argument(address)} : index to i64", "i64")
    k.tile(SHAPE, at=at, name="stray")
    with pytest.raises(error, match="tile 'stray'"):
        k.run()


def test_a_narrowed_tile_passes_through_a_loop_and_a_branch():
    k, x = Kernel(), numbers(SHAPE)
    tile, other = k.load(x, dynamic=True), k.tile(SHAPE, dynamic=True)
    zero, one, three = map(k.constant, (0, 1, 3))
    k.add(
        f"%a, %b = scf.for %i = {zero} to {three} step {one} iter_args(%p = {other}, %q = {tile})",
        f"    -> ({tile.type}, {tile.type}) {{ scf.yield %q, %p : {tile.type}, {tile.type} }}",
        f"%chosen = scf.if {k.define('arith.constant true', 'i1')} -> ({tile.type})",
        f"    {{ scf.yield %a : {tile.type} }} else {{ scf.yield %b : {tile.type} }}",
        f"pto.set_validshape {tile}, {three}, {one} : {tile.type}",
    )
    result = k.store(Value("%chosen", tile.type, (3, 1), "f"))
    k.run()
    assert_array_equal(result, x[:3, :1])


def test_aliases_share_bytes_and_inherit_the_valid_region():
    k, x = Kernel(), numbers((1, 5))
    row = k.load(x, (1, 8), dynamic=True)
    aliases = [
        ("treshape", tile_type((8, 1), valid="??", layout="dn"), (5, 1), "f"),
        ("bitcast", tile_type((1, 8), "i", valid="??"), (1, 5), "i"),
    ]
    column, bits = (
        k.store(Value(k.define(f"pto.{op} {row} : {row.type} -> {type}", type).name, type, *rest))
        for op, type, *rest in aliases
    )
    k.run()
    assert_array_equal(column, x.T)
    assert_array_equal(bits, x.view("i"))


def test_two_live_tiles_at_one_address_give_what_the_bytes_give():
    k = Kernel()
    first, second = k.load(numbers(SHAPE), at=0), k.load(numbers(SHAPE, seed=1), at=0)
    result = k.store(k.op("tadd", [first, second], k.tile(SHAPE, at=512)))
    k.run()
    assert_array_equal(result, 2 * numbers(SHAPE, seed=1))


@faulty(PyptoError, "nothing wrote|outside")
@pytest.mark.parametrize("wrong_index", [0, 4])
def test_local_arrays_and_view_extents(fault, wrong_index):
    k, type = Kernel(), "!pto.local_array<4xindex>"
    array, view = k.define(f"pto.declare_local_array -> {type}", type), k.window(k.argument(numbers(SHAPE)), SHAPE)
    extent = k.define(f"pto.get_tensor_view_dim {view}, {k.constant(0)} : {view.type} -> index", "index")
    k.add(f"pto.local_array_set {array}[{k.constant(2)}], {extent} : {type}, index")
    index = k.define(
        f"pto.local_array_get {array}[{k.argument(wrong_index if fault else 2)}] : {type} -> index", "index"
    )
    result = k.store(
        k.op("tload", [k.window(k.argument(np.arange(16)), (1, 4), offsets=(0, index))], k.tile((1, 4), "l"))
    )
    k.run()
    assert result.tolist() == [[8, 9, 10, 11]]


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "argument,error,message",
    [
        (np.zeros(SHAPE), TypeError, "array of float32, not of float64"),
        ([0.0] * 128, TypeError, "not list"),
        (np.zeros((16, 8), "f").T, ValueError, "contiguous"),
        (read_only(np.zeros(SHAPE, "f")), ValueError, "read-only"),
        (np.zeros(0, "f"), OutOfBoundsError, "has 0 elements"),
    ],
)
def test_wrong_arguments_are_named(argument, error, message):
    k = Kernel()
    k.store(k.load(read_only(numbers(SHAPE))), name="out")
    k.arguments[-1] = argument
    with pytest.raises(error, match=f"argument 'out'.*{message}") as caught:
        k.run()
    assert isinstance(caught.value, PyptoError) and not hasattr(caught.value, "__notes__")


def test_a_trap_names_its_core_and_line():
    k = Kernel()
    k.add("pto.trap")
    with pytest.raises(PyptoError, match=r"kernel.pto:2.*core 0 reached pto.trap"):
        k.run()
