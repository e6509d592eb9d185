"""Binding arrays to names and addresses."""

import numpy as np
import pytest
from program_api import add, random, run

import pypto
from pypto import ComputeOp, DmaOp, Program, Runtime
from pypto.driver import compile_module


def negation(source="x", result="y", chunks=2):
    program = Program()
    tile = program.new_tile(8, name="Work")
    for offset in range(0, 32 * chunks, 32):
        add(program, DmaOp.load(tile, source, offset=offset), ComputeOp.neg(tile, tile))
        program.add_op(DmaOp.store(result, tile, offset=offset))
    return program.compile_to_kernel()


@pytest.fixture(scope="module")
def kernel():
    return negation()


def test_arrays_of_any_shape_and_layout_are_read_in_row_major_order(kernel):
    x, whole = random(5, 4).T.astype(">f4"), np.zeros((20, 2), np.float32)
    x.flags.writeable = False
    run(kernel, {"x": x}, {"y": whole[:, 1]})
    np.testing.assert_array_equal(whole[:, 1], [*-x.ravel()[:16], 0, 0, 0, 0])
    assert not whole[:, 0].any()


def test_torch_tensors(kernel):
    torch = pytest.importorskip("torch")
    run(kernel, {"x": (x := torch.arange(16.0))}, {"y": (y := torch.zeros(4, 4))})
    assert torch.equal(y.flatten(), -x)
    assert Program().new_tile(4, torch.bfloat16).dtype == "bfloat16"


def test_one_array_covers_all_the_addresses_within_it():
    x, y = random(40), np.zeros(24, np.float32)
    run(negation(0x1020, 2**63, chunks=3), {0x1000: x}, {2**63: y})
    np.testing.assert_array_equal(y, -x[8:32])


@pytest.mark.parametrize("source,result", [("x", "x"), ("x", "y"), (0x100, 0x100), (0x100, 0x200), ("x", 0x200)])
def test_updates_in_place(source, result):
    run(negation(source, result), {source: (x := random(16))}, {result: x})
    np.testing.assert_array_equal(x, -random(16))


def test_a_name_with_an_input_and_an_output_leaves_the_input_alone():
    run(negation("x", "x"), {"x": (x := random(16))}, {"x": (y := np.zeros_like(x))})
    np.testing.assert_array_equal([x, -y], [random(16)] * 2)


SHARED = random(32)


@pytest.mark.parametrize(
    "inputs,outputs,error,message",
    [
        ({"x": random(9)}, {}, pypto.OutOfBoundsError, r"reads bytes 32:64 of argument 'x', which has 36 bytes"),
        ({"x": random(0)}, {}, pypto.OutOfBoundsError, r"argument 'x', which has 0 bytes"),
        ({"x": np.zeros(16)}, {}, TypeError, "'x' holds float64, but DMA_LOAD moves it as float32"),
        ({"x": [1.0] * 16}, {}, TypeError, "'x' must be a NumPy array"),
        ({"X": random(16)}, {}, ValueError, "no array is bound to 'x'.*have bound 'X', 'y'"),
        ({"x": random(16), "z": random(16)}, {}, ValueError, "does not use 'z'; it uses 'x', 'y'"),
        ({"x": random(16)}, {"y": np.broadcast_to(np.float32(0), 16)}, ValueError, "'y' is read-only"),
        ({"x": SHARED[:16]}, {"y": SHARED[8:]}, ValueError, "overlap"),
        ({"x": random(16), "y": random(8)}, {}, ValueError, "its input has 8 elements"),
        ({1.5: random(16)}, {}, TypeError, "a name or an address"),
    ],
)
def test_a_wrong_binding_is_named_before_anything_is_written(kernel, inputs, outputs, error, message):
    y = np.full(16, 7, np.float32)
    with pytest.raises(error, match="(?s)" + message) as caught:
        run(kernel, inputs, {"y": y} | outputs)
    assert isinstance(caught.value, pypto.PyptoError) and caught.value.location is not None
    assert (y == 7).all()


def test_mistakes_with_outputs_and_addresses(kernel):
    with pytest.raises(ValueError, match="writes 'y'; bind that with set_output"):
        run(kernel, {"x": random(16), "y": random(16)}, {})
    with pytest.raises(ValueError, match="no array is bound to 0x00000120"):
        run(negation(0x100), {0x100: random(8)}, {"y": random(16)})
    with pytest.raises(ValueError, match="400 bytes at 0x00000100 run into the array at 0x00000200"):
        run(negation(0x100, 0x200), {0x100: random(100)}, {0x200: random(16)})
    with pytest.raises(TypeError, match=r"takes 2 arguments \('x', 'y'\), but got 1"):
        kernel(random(16))
    with pytest.raises(ValueError, match="load_kernel first"):
        Runtime().run()
    with pytest.raises(TypeError, match=r"compile_to_kernel.*not str"):
        Runtime().load_kernel(Program().compile())


@pytest.mark.parametrize("as_ir", [False, True])
@pytest.mark.parametrize("buffer", ["ub", "l1", "l0a"])
def test_a_fault_at_the_end_undoes_earlier_stores(buffer, as_ir):
    program = Program()
    loaded, blank = program.new_tile(8), program.new_tile(8, name="Blank", buffer_type=buffer)
    add(program, DmaOp.load(loaded, "x"), DmaOp.store("y", loaded), DmaOp.store("y", blank, offset=32))
    kernel, y = program.compile_to_kernel(), np.full(16, 7, np.float32)
    with pytest.raises(pypto.UninitializedError, match=r"(?s)argument 'y'.*Blank"):
        run(compile_module(kernel.ir(), auto_sync=False) if as_ir else kernel, {"x": random(8)}, {"y": y})
    assert (y == 7).all()


def test_a_runtime_moves_on_to_another_kernel_and_profiles_without_writing(kernel):
    runtime, x, y, z = Runtime(), random(16), np.zeros(16, np.float32), np.zeros(16, np.float32)
    runtime.set_input("x", x)
    runtime.set_output("y", y)
    runtime.load_kernel(kernel)
    assert runtime.profile().gm_bytes == 128 and not y.any()
    runtime.run()
    runtime.load_kernel(negation("y", "z"))
    runtime.set_output("z", z)
    runtime.run()
    np.testing.assert_array_equal([-y, z], [x, x])
