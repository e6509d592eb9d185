"""Builds host functions op by op, and runs them before and after they are lowered."""

import ml_dtypes
import numpy as np
from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, MemRefType, ModuleOp, StringAttr, UnitAttr, f32
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint

from pypto.dialects import pypto
from pypto.dialects.annotations import ARGUMENT_NAMES, HOST, set_target, target_of
from pypto.dialects.elements import element_of
from pypto.interpreter.tensor import evaluate
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.instruction_table import Strategy, longest_sort, strategy
from pypto.lowering.decompose import DecomposePass
from pypto.lowering.decompose.pattern import stored
from pypto.lowering.decompose.terms import Term
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.target import Target

FLOATS = [np.dtype(scalar) for scalar in (np.float32, np.float16, ml_dtypes.bfloat16)]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
DTYPES = [*FLOATS, *INTEGERS, np.dtype(bool)]

_COMPOSITE = (
    pypto.ConcatOp,
    pypto.IndexedReadOp,
    pypto.IndexedWriteOp,
    pypto.ArgReduceOp,
    pypto.ScanOp,
    pypto.SoftmaxOp,
)


def program(body, *arrays, dynamic=False, target=None):
    """A module that returns the terms that `body` makes from a term for each array."""
    shapes = [[DYNAMIC_INDEX] * array.ndim if dynamic else array.shape for array in arrays]
    types = [MemRefType(element_of(array.dtype), shape) for array, shape in zip(arrays, shapes, strict=True)]
    block = Block(arg_types=types)
    builder = IRBuilder(Builder(InsertPoint.at_end(block)), IndexAnalysis())
    terms = body(*(Term.of(builder, builder.view(argument)) for argument in block.args))
    results = [stored(builder, term.tensor()) for term in terms]
    builder.emit(func.ReturnOp(*results))
    function = func.FuncOp("main", (types, [result.type for result in results]), Region(block))
    function.attributes[HOST] = UnitAttr()
    function.attributes[ARGUMENT_NAMES] = ArrayAttr(map(StringAttr, "abcdefgh"[: len(arrays)]))
    module = ModuleOp([function])
    set_target(module, Target.get(target or "a2a3"))
    return module


def decomposed(module):
    """A copy of `module` in which every op is one that the tiler takes."""
    module = module.clone()
    DecomposePass().apply(Context(), module)
    module.verify()
    target, indices = target_of(module), IndexAnalysis()
    for op in module.walk():
        assert not isinstance(op, _COMPOSITE), op
        if isinstance(op, pypto.ElementwiseOp | pypto.ReduceOp):
            assert strategy(op, target.arch) not in (Strategy.WIDENED, Strategy.COMPOSITE), op
        if isinstance(op, pypto.TopKOp):
            assert pypto.element_type(op.source) == f32 and op.smallest is None
            assert indices.extents(op.source)[-1].upper_bound() <= longest_sort(target)
    return module


def before_and_after(body, *arrays, **options):
    """For each result of `body`, what it means and what its decomposition gives."""
    module = program(body, *arrays, **options)
    runs = (evaluate(version, [array.copy() for array in arrays]) for version in (module, decomposed(module)))
    return list(zip(*runs, strict=True))


def is_float(dtype):
    return dtype.kind not in "iub"


def ulp_errors(actual, expected):
    """How many floats apart the two are. It is infinite where just one is NaN, or where zeros differ in sign."""
    half = 1 << 8 * actual.itemsize - 1
    bits = [x.view(f"i{x.itemsize}").astype(np.int64) for x in (actual, expected)]
    first, second = (np.where(word < 0, -half - word, word) for word in bits)
    with np.errstate(invalid="ignore"):
        a, b = actual.astype(np.float32), expected.astype(np.float32)
    errors = np.where((a == b) & (bits[0] != bits[1]), np.inf, np.abs(first - second))
    return np.where(np.isnan(a) | np.isnan(b), np.where(np.isnan(a) & np.isnan(b), 0, np.inf), errors)


def assert_within(ulp, actual, expected, *inputs, label=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    errors = ulp_errors(actual, expected) if is_float(actual.dtype) else np.where(actual == expected, 0, np.inf)
    if errors.max(initial=0) > ulp:
        worst = np.unravel_index(errors.argmax(), errors.shape)
        operands = [x[worst] for x in inputs]
        raise AssertionError(
            f"{label} at {worst} of {operands}: {actual[worst]!r} is {errors[worst]} ulp from {expected[worst]!r}"
        )


def edge_values(dtype):
    """Zeros, extremes, and the neighbours of each power of two."""
    if dtype.kind == "b":
        return np.array([False, True])
    if not is_float(dtype):
        near = {sign * 2**power + step for sign in (1, -1) for power in range(65) for step in (-1, 0, 1)}
        return np.array(sorted(n for n in near if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max), dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.25, 0.5, 1 - info.epsneg, 1, 1 + info.eps, 1.5, 2, 2.5, 3, 10]
    sizes = np.array([*sizes, 127.5, 255.5, info.max, np.inf, np.nan], dtype)
    return np.concatenate([sizes, -sizes])


def any_values(dtype, count, seed=0):
    """Random bit patterns, so that floats of every magnitude occur. Integers are shortened by a random amount."""
    rng = np.random.default_rng(seed)
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    values = rng.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)
    return values if is_float(dtype) else values >> rng.integers(0, 8 * dtype.itemsize, count).astype(dtype)


def operand_pairs(dtype, count):
    """Every pair of edge values, and `count` random pairs."""
    edges = edge_values(dtype)
    grid = np.meshgrid(edges, edges)
    return [np.concatenate([side.ravel(), any_values(dtype, count, seed)]) for seed, side in enumerate(grid)]
