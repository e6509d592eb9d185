"""`bisect` names the line of a planted fault, and says nothing about healthy kernels."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from jit_support import ANY, BF16, F16, F32, I8, close, randn
from ml_dtypes import bfloat16
from numeric_faults import FAULTS

import pypto
from pypto.debug import bisect
from pypto.errors import SourceLocation


def source(finding):
    return SourceLocation(finding.file, finding.line).source_line()


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_located_and_its_repair_is_clean(fault):
    finding = bisect(fault.function, *fault.inputs, fixed=False)
    assert source(finding).endswith("# fault")
    assert (finding.op, finding.cause) == (fault.op, fault.cause)
    assert fault.iteration in (None, finding.iteration)
    assert finding.cause in str(finding) and finding.remedy in str(finding)
    assert bisect(fault.function, *fault.inputs, fixed=True) is None


@pytest.mark.parametrize("name", ["mla_prologue", "sparse_attention", "moe", "gated_delta_rule", "lstm"])
def test_the_model_examples_have_no_finding(name, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples" / "models")
    model = importlib.import_module(name).MODEL
    assert bisect(model.kernel, *vars(model.make_tensors(model.small)).values(), model.small) is None


def masked_overflow(x: ANY) -> ANY:
    return 1.0 / (1.0 + pypto.exp(x * -40.0))


def intended_infinities(x: ANY) -> ANY:
    return pypto.where(x > 0.0, x, float("-inf")) + 1.0


def choices_near_ties(x: ANY) -> (ANY, ANY):
    scores = pypto.cast(pypto.sigmoid(pypto.cast(x, BF16) * 1.3), F32)
    return pypto.cast(pypto.cast(scores * 127.0, I8, pypto.CastMode.CAST_RINT), BF16), pypto.topk(scores, 8)[1]


def residual(x: ANY) -> ANY:
    wide = pypto.cast(x, F32) * 1.1
    return pypto.sum(wide - pypto.mean(wide, -1, True), -1, True)


def hashing_that_wraps(x: ANY) -> ANY:
    return pypto.cast(pypto.uniform(x.shape, 7), F16) + x


def bits_of_floats(x: ANY) -> ANY:
    return pypto.unpack(pypto.pack(x * 1.1), F16) * 3.0


@pytest.mark.parametrize(
    "kernel", [masked_overflow, intended_infinities, choices_near_ties, residual, hashing_that_wraps, bits_of_floats]
)
def test_what_is_harmless_or_meant_is_no_finding(kernel):
    assert bisect(kernel, randn(16, 128, dtype=np.float16)) is None


def test_a_compensated_sum_is_no_finding():
    def kahan(x: ANY) -> ANY:
        total, lost = pypto.zeros([1, 16], dtype=BF16), pypto.zeros([1, 16], dtype=BF16)
        for i in pypto.loop(400):
            term = x[i : i + 1, :] - lost
            grown = total + term
            lost[:] = (grown - total) - term
            total[:] = grown
        return total

    assert bisect(kahan, np.abs(randn(400, 16)).astype(bfloat16)) is None


def test_the_harmful_iteration_is_named_and_not_an_earlier_harmless_one():
    def kernel(x: ANY, keep: ANY, out: ANY):
        for i, _ in pypto.loop_unroll(10, 16, unroll_list=[1]):
            grown = pypto.exp(x[i - 10 : i - 9, :])
            out[i - 10 : i - 9, :] = pypto.where(keep[i - 10 : i - 9, :], pypto.log(grown), 0.0)

    x, keep = randn(6, 16, dtype=np.float16), np.ones((6, 16), bool)
    x[[1, 4]], keep[1] = 20, False
    assert bisect(kernel, x, keep, np.zeros_like(x)).iteration == (14,)


def test_cells_that_are_not_written_are_not_judged_and_no_argument_changes():
    def kernel(x: ANY, out: ANY):
        out[0:4, :] = x * 2.0

    out = np.full((8, 16), np.nan, np.float32)
    assert bisect(kernel, randn(4, 16), out) is None and np.isnan(out).all()


def test_nan_from_an_argument_is_traced_to_it():
    def kernel(x: ANY, out: ANY):
        doubled = x * 2.0
        out[:] = out + doubled

    finding = bisect(kernel, randn(4, 16), np.full((4, 16), np.nan, np.float32))
    assert (finding.cause, source(finding)) == ("NaN source", "out[:] = out + doubled") and "'out'" in finding.detail


def test_atomic_accumulation_is_rounded_too():
    def kernel(x: ANY, out: ANY):
        for i in pypto.loop(8):
            pypto.atomic_add(x[i : i + 1, :], [0, 0], out)

    finding = bisect(kernel, np.full((8, 16), 2e4, np.float16), np.zeros((1, 16), np.float16))
    assert (finding.cause, finding.iteration) == ("overflow", (3,)) and "atomic_add" in source(finding)


def test_compiled_kernels_ir_and_torch_tensors_serve():
    fault = FAULTS["softmax_without_its_maximum"]
    compiled, (x,) = pypto.compile(fault.function, *fault.inputs, False), fault.inputs
    line = bisect(fault.function, x, False).line
    assert bisect(compiled, x).line == bisect(pypto.compile(compiled.ir("pypto", locations=True)), x).line == line
    with pytest.raises(pypto.ArgumentTypeError, match="tile code"):
        bisect(pypto.compile(compiled.ir("pto")), x)
    assert bisect(compiled, pytest.importorskip("torch").from_numpy(x)).line == line


def test_a_fault_that_the_checks_find_is_raised():
    def kernel(x: ANY) -> ANY:
        total = pypto.tensor([4, 16], F32)
        return total + x

    with pytest.raises(pypto.UninitializedError, match="'total'"):
        bisect(kernel, randn(4, 16))


# Golden values

X = randn(20, 32)
CENTRED = X - X.mean(-1, keepdims=True)
VARIANCE = (CENTRED**2).mean(-1, keepdims=True)


def normalise(x: ANY, out: ANY, count, rows=20):
    for row in pypto.loop(0, rows, 8):
        block = x[row : row + 8, :]
        centred = block - pypto.sum(block, -1, True) / 32
        variance = pypto.sum(centred * centred, -1, True) / count
        out[row : row + 8, :] = centred * pypto.rsqrt(variance)


@pytest.mark.parametrize(
    "variance",
    [VARIANCE, VARIANCE.ravel()[:, None], np.split(VARIANCE, [8, 16]), lambda row: VARIANCE[row : row + 8, 0]],
    ids=["whole", "column", "list", "function"],
)
def test_the_first_intermediate_that_differs_is_named(variance):
    golden = {"out": CENTRED / np.sqrt(VARIANCE), "variance": variance, "centred": CENTRED}
    finding = bisect(normalise, X, np.zeros_like(X), 31, golden=golden)
    assert (finding.name, finding.cause, finding.iteration) == ("variance", "mismatch", (0,))
    assert source(finding).startswith("variance =") and "1.032 times" in finding.detail
    assert bisect(normalise, X, np.zeros_like(X), 32, golden=golden) is None


def test_a_wrong_output_is_laid_to_its_writer_or_to_the_lack_of_one():
    golden = {"out": CENTRED / np.sqrt(VARIANCE)}
    finding = bisect(normalise, X, np.zeros_like(X), 31, golden=golden)
    assert source(finding).startswith("out[") and "float64 too" in finding.detail
    assert "never writes" in bisect(normalise, X, np.zeros_like(X), 32, 16, golden=golden).detail


def test_a_golden_output_leads_to_the_numeric_cause():
    fault = FAULTS["variance_in_one_pass"]
    x = fault.inputs[0].astype(np.float64)
    golden = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
    assert bisect(fault.function, *fault.inputs, False, golden=golden).cause == "cancellation"


def test_a_tensor_that_is_written_in_pieces_is_judged_when_it_is_complete():
    def kernel(x: ANY, wrong) -> ANY:
        staged = pypto.zeros([20, 32])
        for row in pypto.loop(0, 20, 4):
            if row == wrong:
                staged[row : row + 4, :] = x[row : row + 4, :] * 3.0
            else:
                staged[row : row + 4, :] = x[row : row + 4, :] * 2.0
        return staged + 1.0

    finding = bisect(kernel, X, 12, golden={"staged": 2 * X})
    assert finding.iteration == (12,) and source(finding).endswith("3.0")
    assert bisect(kernel, X, -1, golden={"staged": 2 * X}) is None
    close(pypto.jit(kernel)(X, -1), 2 * X + 1)


def test_a_golden_that_fits_nothing_is_refused():
    with pytest.raises(pypto.ArgumentValueError, match=r"no tensor named 'centered'; it has .*centred"):
        bisect(normalise, X, np.zeros_like(X), 32, golden={"centered": CENTRED})
    with pytest.raises(pypto.ArgumentValueError, match=r"assigned 3 times with the shape \[8, 32\]"):
        bisect(normalise, X, np.zeros_like(X), 32, golden={"centred": CENTRED.T})


def test_an_output_that_is_never_written_is_not_a_clean_bill():
    def forgetful(x: ANY, first: ANY, second: ANY):
        first[:] = x

    def idle(x: ANY):
        return x + 1.0

    x = randn(4, 8)
    finding = bisect(forgetful, x, np.zeros_like(x), np.zeros_like(x), golden={"first": x, "second": x})
    assert finding.name == "second" and "never writes 32 elements" in finding.detail
    with pytest.raises(pypto.CompileError, match="idle writes none of its arguments"):
        bisect(idle, x)


def test_a_whole_golden_fits_blocks_in_any_order_of_loops_and_without_their_unit_axes():
    def by_heads(x: ANY, out: ANY):
        for head in pypto.loop(2):
            for row in pypto.loop(0, 8, 4):
                doubled = x[row : row + 4, head, :] * 2.0
                peak = pypto.amax(doubled, -1, True)
                out[row : row + 4, head, :] = doubled - peak

    x = randn(8, 2, 16)
    golden = {"doubled": 2 * x, "peak": 2 * x.max(-1)}
    assert bisect(by_heads, x, np.zeros_like(x), golden=golden) is None
    golden["peak"][5, 0] += 1
    finding = bisect(by_heads, x, np.zeros_like(x), golden=golden)
    assert (finding.name, finding.iteration) == ("peak", (0, 4))
