"""Annotations, arguments, results and the cache."""

import dataclasses
import importlib
import sys
import threading
import types

import numpy as np
import pytest
from jit_support import ANY, F16, F32, I32, ROWS, blank, check_writes, close, count, ints, observe, randn

import pypto
from pypto import DYN, DYNAMIC, STATIC, Tensor

X = randn(4, 6)
NZ = pypto.TileOpFormat.TILEOP_NZ


@pytest.fixture
def compilations(monkeypatch):
    """The modules that are compiled during a test."""
    module, compiled = importlib.import_module("pypto.frontend.kernel"), []
    original = module.compile_module

    def counting(source, **options):
        compiled.append(source)
        return original(source, **options)

    monkeypatch.setattr(module, "compile_module", counting)
    return compiled


@pytest.mark.parametrize(
    "annotation,shape",
    [
        (Tensor((4, 6), F32), [4, 6]),
        (Tensor([], F32), [4, 6]),
        (Tensor([...], F32), [4, 6]),
        (Tensor(), [4, 6]),
        (pypto.tensor(), [4, 6]),
        (Tensor, [4, 6]),
        (Tensor[...], [4, 6]),
        (Tensor([DYNAMIC, STATIC], F32), [None, 6]),
        (Tensor([DYN, ...], F32), [None, 6]),
        (Tensor([4, -1, ...], dtype=F32, name="x", format=NZ), [4, None]),
        (Tensor[[DYNAMIC, 6], F32], [None, 6]),
        (Tensor[[4, 6], F32, NZ], [4, 6]),
        (Tensor[[], F32, "x"], [4, 6]),
        (Tensor[[...], F32, {"format": NZ}], [4, 6]),
        (Tensor([pypto.frontend.dynamic("B"), 6], F32), [None, 6]),
    ],
    ids=repr,
)
def test_annotation_forms(annotation, shape):
    seen, format = observe(lambda x: (x.shape, x.format), X, annotation=annotation)
    assert [size if isinstance(size, int) else None for size in seen] == shape
    assert format == getattr(annotation, "format", pypto.TileOpFormat.TILEOP_ND)


def test_annotations_as_strings_see_the_locals_around_them():
    def make(n):
        @pypto.frontend.jit(new_ir=False, host_options={}, codegen_options=None, some_future_hint=3)
        def kernel(x: "pypto.Tensor((n, 6), F32)", scale: "Missing" = 2.0) -> "pypto.Tensor((n, 6), F32)":  # noqa: F821
            return x * scale

        return kernel

    close(make(4)(X), 2 * X)
    with pytest.raises(ValueError, match=r"'x' must have the shape \[5, 6\], not \[4, 6\]"):
        make(5)(X)


def test_a_named_axis_is_shared_by_parameters_body_and_result():
    rows = pypto.frontend.dynamic("rows")

    @pypto.jit
    def kernel(x: Tensor([rows, 6], F32), y: Tensor([rows, 6], F32)) -> Tensor([rows * 2, 6], F32):
        out = pypto.tensor([rows * 2, 6], F32)
        out[0:, :], out[rows:, :] = x, x + y
        return out

    for n in (1, 4):
        close(kernel(X[:n], X[:n]), np.vstack([X[:n], 2 * X[:n]]))
    with pytest.raises(ValueError, match=r"'y'.*rows 4"):
        kernel(X, X[:3])


def test_results_are_new_tensors_of_the_callers_kind():
    torch = pytest.importorskip("torch")

    @pypto.jit
    def kernel(x: Tensor([1], F32)) -> (Tensor([1], F32), Tensor([1], F32), Tensor([1], F16)):
        return x, x, pypto.cast(x + 1.0, F16)

    x = torch.tensor(2.0)
    first, second, third = kernel(x)
    assert [first.tolist(), second.tolist(), third.tolist()] == [[2], [2], [3]] and third.dtype == torch.float16
    assert len({x.data_ptr(), first.data_ptr(), second.data_ptr()}) == 3


def test_without_a_return_annotation_the_call_gives_none():
    @pypto.jit
    def kernel(x: ANY):
        x[:] = x + 1.0
        return x

    x = X.copy()
    assert kernel(x) is None
    close(x, X + 1)


@dataclasses.dataclass
class Config:
    scale: float
    offsets: list


def test_other_arguments_are_constants_and_part_of_the_cache_key(compilations):
    @pypto.jit
    def kernel(x: ANY, config, axes=(0,), *, negate: bool = False) -> ANY:
        y = pypto.sum(x, list(axes)) * config.scale + config.offsets[0]
        return -y if negate else y

    config = Config(2.0, [1.0])
    close(kernel(X, config), X.sum(0) * 2 + 1)
    close(kernel(X, config=Config(2.0, [1.0]), axes=(0,)), X.sum(0) * 2 + 1)
    assert len(compilations) == 1
    config.offsets[0] = 5.0
    close(kernel(X, config), X.sum(0) * 2 + 5)
    close(kernel(X, config, [1], negate=True), -(X.sum(1) * 2 + 5))
    with pytest.raises(TypeError, match=r"'config'.*compile-time constant"):
        kernel(X, X)


def test_a_factory_compiles_once_for_each_closure(compilations):
    def make(bias):
        @pypto.jit
        def kernel(x: ANY) -> ANY:
            return pypto.copysign(x, bias)

        return kernel

    for bias in (0.0, -0.0, 0.0):
        close(make(bias)(X), np.copysign(X, bias))
    assert len(compilations) == 2


SCALE = 2.0


class Constants:
    shift = 0.0


def scaled(x):
    return x * SCALE + Constants.shift


def test_the_cache_follows_globals_through_helpers_classes_and_modules(compilations, monkeypatch):
    settings, table = types.ModuleType("settings"), np.zeros(2)
    settings.floor = -9.0

    @pypto.jit
    def kernel(x: ANY) -> ANY:
        return pypto.maximum(scaled(x), settings.floor) + table[1]

    changes = [(sys.modules[__name__], "SCALE", 3.0), (Constants, "shift", 1.0), (settings, "floor", 0.0)]
    for change in [(settings, "floor", -9.0), *changes]:
        monkeypatch.setattr(*change)
        for _ in range(2):
            close(kernel(X), np.maximum(X * SCALE + Constants.shift, settings.floor))
    table[1] = 7
    close(kernel(X), np.maximum(X * 3 + 1, 0) + 7)
    assert len(compilations) == 5


def test_dynamic_axes_compile_once_and_static_ones_for_each_size():
    traces = []

    @pypto.jit
    def kernel(x: Tensor([DYNAMIC, STATIC], F32), out: ROWS):
        traces.append(x.shape[1])
        out[:] = x + 1.0

    for rows, columns in ((4, 6), (9, 6), (0, 6), (4, 3)):
        out = blank(rows, columns)
        kernel(count(rows, columns), out)
        close(out, count(rows, columns) + 1)
    assert traces == [6, 3]


def test_source_that_was_edited_after_import_is_not_used(tmp_path, monkeypatch):
    path = tmp_path / "edited_helper.py"
    path.write_text("def shifted(x):\n    return x + 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    helper = importlib.import_module("edited_helper")
    path.write_text("def shifted(x):\n    return x - 1.0\n")
    check_writes(lambda x, out: out.move(helper.shifted(x)), [X], X + 1)


def test_lambdas_on_one_line_are_told_apart():
    for function, expected in ((lambda a, b: a - b, -1), (lambda a, b: b - a, 1)):
        assert observe(lambda x, function=function: function(1, 2), X) == expected


def test_a_compiled_kernel_is_called_like_its_function():
    @pypto.jit
    def kernel(x: ROWS, out: ROWS, scale, shift=1.0):
        out[:] = x * scale + shift

    compiled = pypto.compile(kernel, X, blank(4, 6), scale=3.0, target="a5")
    assert isinstance(compiled, pypto.CompiledKernel) and compiled.target.name == "a5"
    for constants in ((), (3.0,), (3.0, 1.0)):
        out = blank(2, 6)
        compiled(X[:2], out, *constants)
        close(out, X[:2] * 3 + 1)
    assert compiled.profile(X, blank(4, 6), 3.0).gm_bytes == 2 * X.nbytes
    with pytest.raises(ValueError, match="'scale'"):
        compiled(X, blank(4, 6), 4.0)
    out = blank(4, 6)
    pypto.compile(compiled.ir("pypto"))(X, out)
    close(out, X * 3 + 1)


def test_a_module_takes_no_example_arguments():
    text = pypto.compile(lambda x: x.fill_(0), X).ir("pypto")
    with pytest.raises(pypto.ArgumentTypeError, match="example arguments"):
        pypto.compile(text, X)
    with pytest.raises(pypto.ArgumentTypeError, match="'taget'"):
        pypto.compile(text, taget="a5")


def test_tensors_made_on_one_line_keep_their_own_names():
    def by_tuple(x):
        first, second = pypto.tensor([4, 6]), pypto.tensor([4, 6])
        first[:] = x
        x[:] = first + second

    def by_semicolon(x):
        first = pypto.tensor([4, 6]); second = pypto.tensor([4, 6])  # noqa: E702  # fmt: skip
        first[:] = x
        x[:] = first + second

    for function in (by_tuple, by_semicolon):
        with pytest.raises(pypto.UninitializedError, match="'second'"):
            pypto.jit(function)(X.copy())


def test_the_old_decorator_takes_wrapped_tensors(compilations):
    torch = pytest.importorskip("torch")

    @pypto.jit
    def kernel(x, out, step):
        for i in pypto.loop(0, x.shape[0], step):
            out[i:, :] = x[i : i + step] + 1

    for rows in (3, 5):
        x, out = torch.ones(rows, 4), torch.zeros(rows, 4, dtype=torch.int32)
        kernel(pypto.from_torch(x, "x", dynamic_axis=[0], dtype=I32), pypto.from_torch(out, dynamic_axis=[0]), 2)
        assert (out == 0x3F800001).all()
    assert len(compilations) == 1


def test_an_empty_tensor_may_stand_for_an_argument_that_is_not_used():
    @pypto.jit
    def kernel(x: ANY, scale: Tensor([4, 1], F16), scaled) -> ANY:
        return x * pypto.cast(scale, F32) if scaled else x

    close(kernel(X, blank(0), False), X)
    with pytest.raises(ValueError, match="'scale' must be DT_FP16"):
        kernel(X, blank(0), True)


def test_a_list_of_tensors():
    @pypto.jit
    def kernel(parts, out):
        out[:] = pypto.concat(parts)

    out = blank(5, 6)
    kernel([X, X[:1].copy()], out)
    close(out, np.vstack([X, X[:1]]))


def test_a_kernel_inlines_another():
    @pypto.jit
    def inner(x: ANY) -> ANY:
        return x * 2.0

    check_writes(lambda x, out: out.move(inner(inner(x))), [X], 4 * X)


def test_threads_trace_independently():
    meeting, seen = threading.Barrier(2, timeout=20), {}

    def work(tile):
        def body(x):
            pypto.set_vec_tile_shapes(tile)
            for _ in pypto.loop(x[0]):
                meeting.wait()
                found = pypto.get_vec_tile_shapes()
            return found

        seen[tile] = observe(body, ints(1))

    threads = [threading.Thread(target=work, args=(tile,)) for tile in (8, 16)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == {8: [8], 16: [16]}


@pytest.mark.parametrize(
    "arguments,kind,message",
    [
        ((X,), TypeError, "missing.*'out'"),
        ((X, [1.0]), TypeError, "'out' must be a NumPy array or a torch tensor, not list"),
        ((X, blank(4, 6, dtype=np.float16)), TypeError, "'out' must be DT_FP32, not DT_FP16"),
        ((X, blank(4)), ValueError, r"'out' must have the shape \[DYNAMIC, 6\], not \[4\]"),
    ],
)
def test_a_wrong_argument_is_named(arguments, kind, message):
    @pypto.jit
    def kernel(x: ANY, out: Tensor([DYNAMIC, 6], F32)):
        out[:] = x

    with pytest.raises(kind, match=message) as caught:
        kernel(*arguments)
    assert isinstance(caught.value, pypto.PyptoError)
