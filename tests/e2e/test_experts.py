"""The expert schedules give NumPy's values and pass the checker, as written and with the compiler's sync."""

import experts
import numpy as np
import pytest

SYNC = pytest.mark.parametrize("automatic_sync", [False, True], ids=["by hand", "automatic"])


def run(expert, inputs, automatic_sync):
    arguments = [*inputs, *expert.zeros()[len(inputs) :]]
    expert.compile(automatic_sync=automatic_sync)(*arguments, block_dim=expert.block_dim)
    return arguments[len(inputs)]


@SYNC
@pytest.mark.parametrize(
    "schedule, shape, options",
    [
        (experts.g1, (512, 1536, 256), {"b": "nk"}),
        (experts.g1, (650, 300, 700), {"b": "kn"}),
        (experts.g2, (384, 512, 512), {"b": "nk", "cores": 4}),
        (experts.g3, (20, 700, 1100), {"b": "kn", "cores": 2, "tile": (32, 160, 128)}),
        (experts.g3, (100, 200, 64), {"b": "nk", "cores": 3, "tile": (32, 64, 64), "swizzle": (3, 0)}),
    ],
)
def test_products(schedule, shape, options, automatic_sync):
    m, n, k = shape
    random = np.random.default_rng(0)
    # Small integers make every sum exact, in any order and in f16.
    a, b = (random.integers(-1, 2, size).astype(np.float16) for size in ((m, k), (k, n)))
    stored = {"kn": b, "nk": b.T.copy()}[options["b"]]
    c = run(schedule(*shape, **options), [a, stored], automatic_sync)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))


@SYNC
@pytest.mark.parametrize("s0, s1, d", [(256, 512, 128), (128, 3072, 32)], ids=["short", "queues wrap round"])
def test_attention(s0, s1, d, automatic_sync):
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((rows, d)).astype(np.float16) for rows in (s0, s1, s1))
    out = run(experts.f1(s0, s1, d), [q, k, v], automatic_sync)
    weights = np.exp(q.astype(np.float64) @ k.T.astype(np.float64) / np.sqrt(d))
    np.testing.assert_allclose(out, weights @ v / weights.sum(1, keepdims=True), atol=2e-4, rtol=1e-3)
