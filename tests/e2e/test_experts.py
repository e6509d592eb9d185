"""The expert schedules give NumPy's values and pass the checker, as written and with the compiler's sync."""

import operator

import experts
import numpy as np
import pytest
from experts import tile_orders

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
        (experts.g3, (40, 150, 200), {"b": "nz", "cores": 2, "tile": (32, 64, 64)}),
        (experts.g3, (1, 1, 1), {"b": "kn"}),
    ],
)
def test_products(schedule, shape, options, automatic_sync):
    m, n, k = shape
    random = np.random.default_rng(0)
    # Small integers make every sum exact, in any order and in f16.
    a, b = (random.integers(-1, 2, size).astype(np.float16) for size in ((m, k), (k, n)))
    c = run(schedule(*shape, **options), [a, experts.laid_out(b, options["b"])], automatic_sync)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))


def test_the_swizzle_matches_its_published_example():
    """With 160 rows a tile has 128 or 32 of them. The source names the busiest cores, and their rows."""
    for width, busiest, most in ((3, [1, 2, 5, 6], 288), (4, [12, 13, 14, 15], 256)):
        share = [tile_orders.swizzle(20, width, 1)(Constants(), core, 2, 24) for core in range(20)]
        rows = [sum((128, 32)[own.tile(number)[0]] for number in range(own.count)) for own in share]
        assert [core for core in range(20) if rows[core] == max(rows)] == busiest and max(rows) == most


class Constants:
    """Computes what a `Writer` would write."""

    min = staticmethod(min)

    def compare(self, a, predicate, b):
        return getattr(operator, predicate)(a, b)

    def select(self, condition, a, b):
        return a if condition else b


@SYNC
@pytest.mark.parametrize("s0, s1, d", [(256, 512, 128), (128, 3072, 32)], ids=["short", "queues wrap round"])
def test_attention(s0, s1, d, automatic_sync):
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((rows, d)).astype(np.float16) for rows in (s0, s1, s1))
    out = run(experts.f1(s0, s1, d), [q, k, v], automatic_sync)
    weights = np.exp(q.astype(np.float64) @ k.T.astype(np.float64) / np.sqrt(d))
    np.testing.assert_allclose(out, weights @ v / weights.sum(1, keepdims=True), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize(
    "program",
    [
        lambda: experts.g2(256, 256, 1536, cores=1),
        lambda: experts.g3(20, 320, 1024, b="nz", cores=1, tile=(32, 320, 128)),
        lambda: experts.f1(128, 2048),
    ],
    ids=["G2", "G3", "F1"],
)
def test_automatic_sync_is_as_quick_in_the_model(program):
    assert program().profile(automatic_sync=True).cycles <= 1.02 * program().profile().cycles
