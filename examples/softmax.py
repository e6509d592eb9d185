"""Compile a softmax, run it in the checking simulator, and compare it with NumPy."""

import numpy as np

import pypto

ROWS, COLUMNS = 4096, 1000


@pypto.frontend.jit
def softmax(x: pypto.Tensor((ROWS, COLUMNS), pypto.DT_FP32)) -> pypto.Tensor((ROWS, COLUMNS), pypto.DT_FP32):
    grown = pypto.exp(x - pypto.amax(x, dim=-1, keepdim=True))
    return grown / pypto.sum(grown, dim=-1, keepdim=True)


def main():
    x = np.random.default_rng(0).standard_normal((ROWS, COLUMNS), np.float32)
    grown = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    expected = grown / grown.sum(-1, keepdims=True)

    result = softmax(x)
    np.testing.assert_allclose(result, expected, rtol=1e-5)
    print(f"softmax of {ROWS}x{COLUMNS} matches NumPy: the largest error is {np.abs(result - expected).max():.1e}")
    print(pypto.compile(softmax, x).profile(x))


if __name__ == "__main__":
    main()
