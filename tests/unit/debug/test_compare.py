import ml_dtypes
import numpy as np
import pytest

import pypto
from pypto.debug import assert_close, compare


def golden(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize(
    "dtype,threshold", [(np.float16, 2**-10), (ml_dtypes.bfloat16, 2**-7), (ml_dtypes.float8_e4m3fn, 2**-3)]
)
def test_the_relative_test_follows_the_dtype(dtype, threshold):
    exact = np.full(100, 64.0)
    assert compare(exact.astype(dtype), exact * (1 + 0.9 * threshold))
    assert not compare(exact.astype(dtype), exact * (1 + 1.3 * threshold))


def test_either_test_of_the_dual_standard_is_enough():
    wanted = np.ones(10_000)
    actual = wanted.astype(np.float32)
    actual[:10] = 2
    report = compare(actual, wanted)
    assert (report.passed, report.error_ratio, report.max_error) == (True, 0.001, 1)
    assert (report.mere, report.mare) == pytest.approx((0.001, 1))
    actual[10] = 3
    report = compare(actual, wanted)
    assert not report.passed and report.worst[0] == ((10,), 3, 1)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_one_value_that_is_not_finite_fails(value):
    wanted = golden(10_000)
    actual = wanted.copy()
    actual[7] = value
    assert not compare(actual, wanted) and not compare(actual, wanted, equal_nonfinite=True)
    assert "golden elements are not finite" in str(compare(wanted, actual))
    assert not compare(actual, actual) and compare(actual, actual, equal_nonfinite=True)


def test_the_mixed_standard_allows_one_percent_but_caps_the_error():
    wanted = np.ones(1000)

    def passes(count, error, scale=1):
        actual = (wanted * scale).astype(np.float16)
        actual[:count] += error
        return compare(actual, wanted * scale, standard="mixed").passed

    assert passes(10, 0.05) and not passes(11, 0.05) and not passes(1, 0.2)
    assert passes(1, 30, scale=1024) and not passes(1, 34, scale=1024)


def test_integers_are_exact():
    wanted = np.arange(100_000) + 2**60
    actual = wanted.copy()
    assert compare(actual, wanted).standard == "exact" and compare(actual, wanted)
    actual[5] += 1
    assert compare(actual, wanted).worst == (((5,), 2**60 + 6, 2**60 + 5),)
    assert not compare(actual, wanted) and compare(actual, wanted, atol=1)
    assert not compare(np.array([True, False]), np.array([True, True]))


def test_given_limits_replace_the_standard_and_must_all_hold():
    wanted = golden(64, 64)
    attention = {"atol": 0.02, "rtol": 0.1, "max_error": 0.05}
    assert compare(wanted + 0.015, wanted, **attention)
    assert "atol" in str(compare(wanted + 0.03, wanted, **attention).reasons)
    assert "largest error" in str(compare(wanted * 1.05, wanted, **attention).reasons)
    assert compare(wanted * 3, wanted, min_cosine=0.99) and not compare(np.abs(wanted), wanted, min_cosine=0.99)
    assert not compare(wanted * 0, wanted, min_cosine=0.5)


@pytest.mark.parametrize(
    "shape,regions,kind,words",
    [
        ((100, 64), [np.s_[96:]], "tail", "rows 96 to 99 of 100"),
        ((16, 70), [np.s_[:, 64:]], "tail", "columns 64 to 69"),
        ((65, 8), [np.s_[64:]], "tail", "the last of 65"),
        ((1000,), [np.s_[960:]], "tail", "elements 960 to 999"),
        ((100, 70), [np.s_[96:], np.s_[:, 64:]], "tail", "rows 96 to 99 of 100, and tail block only: columns 64"),
        ((32, 64), [np.s_[5]], "row", "row 5 of 32"),
        ((4, 8, 64), [np.s_[2, 3]], "row", "[2, 3]"),
        ((32, 64), [np.s_[:, 9]], "column", "column 9"),
        ((4, 8, 16), [np.s_[1]], "slice", "axis 0"),
        ((8, 256), [np.s_[:, 31::32]], "tile edges", "the last of each 32 columns"),
        ((8, 256), [np.s_[:, 63::64], np.s_[:, ::64]], "tile edges", "the first and the last of each 64"),
        ((64, 64), [np.s_[::16], np.s_[:, ::16]], "tile edges", "each 16 rows, and every tile edge"),
        ((128, 8), [np.s_[:32]], "head", "rows 0 to 31"),
        ((128, 8), [np.s_[32:]], "block", "all but the first block"),
        ((8, 8), [np.s_[3, 4]], "element", "[3, 4]"),
        ((8, 8), [np.s_[:]], "everywhere", "off by +1"),
        ((40, 50), [golden(40, 50) > 1.5], "scattered", "of 2000"),
    ],
)
def test_the_pattern_of_the_errors(shape, regions, kind, words):
    wanted = golden(*shape)
    actual = wanted.astype(ml_dtypes.bfloat16 if kind == "row" else np.float32)
    for region in regions:
        actual[region] = wanted[region] + 1
    pattern = compare(actual, wanted).pattern
    assert pattern.kind == kind and words in str(pattern)


def test_simple_relations_are_named():
    wanted = golden(16, 16)
    for actual, words in [(wanted.T, "transposed"), (wanted * 8, "8 times"), (np.roll(wanted, 1, 1), "shifted by +1")]:
        assert words in str(compare(actual, wanted).pattern)


def test_assert_close_raises_the_report():
    assert assert_close(np.zeros((0, 4)), np.zeros((0, 4))).passed
    with pytest.raises(AssertionError, match=r"(?s)scores: float64\[2\] fails.*\[1\] is 2, not 3"):
        assert_close([1.0, 2.0], [1.0, 3.0], name="scores")


@pytest.mark.parametrize(
    "wanted,options,words",
    [
        (np.ones((4, 1)), {}, "shape"),
        ("ones", {}, "golden"),
        ([np.ones(2), np.ones(3)], {}, "one by one"),
        (np.ones(4), {"standard": "loose"}, "'dual' or 'mixed'"),
        (np.ones(4), {"atol": -1}, "atol"),
        (np.ones(4), {"rtol": "1"}, "rtol"),
    ],
)
def test_bad_arguments(wanted, options, words):
    with pytest.raises(pypto.PyptoError, match=words):
        pypto.debug.compare(np.ones(4), wanted, **options)
