"""What the matrix products share."""

import numpy as np

import pypto


def silu(x):
    return x * (1 + np.tanh(x / 2)) / 2


ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2,
    "silu": silu,
    "swiglu": lambda x: silu(x[..., : x.shape[-1] // 2]) * x[..., x.shape[-1] // 2 :],
}


def product(a, b, a_trans=False, b_trans=False):
    a, b = (x.swapaxes(-1, -2) if swapped else x for x, swapped in ((a, a_trans), (b, b_trans)))
    return a.astype(np.float64) @ b.astype(np.float64)


def flops(a, b, a_trans=False, b_trans=False):
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return 2 * np.prod([*batch, *a.shape[-2:], b.shape[-2 if b_trans else -1]], dtype=float)


def square_and_centre(x):
    """An epilogue that needs whole rows, and that serves the reference too."""
    return x * x - (x.mean(-1, keepdims=True) if isinstance(x, np.ndarray) else pypto.mean(x, -1, keepdim=True))


def ends(*sizes, dtype=np.int32):
    return np.cumsum(sizes, dtype=dtype)


def skewed(rows, groups):
    """Uneven groups, of which every eighth is empty."""
    shares = np.random.default_rng(groups).dirichlet(np.ones(groups)) * (np.arange(groups) % 8 != 5)
    return np.round(np.cumsum(shares) / shares.sum() * rows).astype(np.int32)
