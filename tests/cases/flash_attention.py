import numpy as np
from cases import _attention
from cases._attention import GATES, LENGTHS, LSE, booleans, dense, paged, starts
from operator_cases import BF16, F16, F32, I32, Case, Data, Refusal, normal

reference, work, GATE = _attention.attention, _attention.work, GATES["float16"]
WITH_LSE = {"return_lse": True, "gate": [GATE, LSE]}


def half(*shape, scale=1.0):
    return normal(*shape, dtype=F16, scale=scale)


def packed(tokens, keys, heads, kv_heads, width):
    kv, cuts = half(sum(keys), kv_heads, width), {"query_starts": starts(*tokens), "kv_starts": starts(*keys)}
    return {"q": half(sum(tokens), heads, width), "k": kv, "v": kv, **cuts}


def cached(lengths, heads, kv_heads, width, page_size=128):
    """One query for each sequence."""
    return {
        "q": half(len(lengths), heads, width),
        **paged(lengths, page_size, k=(kv_heads, width), v=(kv_heads, width)),
    }


def prefix(kv_heads, keys, width):
    return {"prefix_k": half(kv_heads, keys, width), "prefix_v": half(kv_heads, keys, width)}


def bias_with_holes(*shape):
    return Data(shape, F32, lambda rng, shape: np.where(rng.random(shape) < 0.3, -np.inf, rng.standard_normal(shape)))


def without_first_pages(arguments, count):
    return arguments | {
        "block_table": np.where(np.arange(arguments["block_table"].shape[1]) < count, -1, arguments["block_table"])
    }


CORRECTNESS = [
    Case("mha", **dense(2, 2, 2, 150, 700, 64) | {"v": half(2, 2, 700, 40)}, scale=0.3, **WITH_LSE),
    Case("causal gqa", **dense(2, 4, 2, 300, 650, 32, BF16), causal=True, gate=GATES["bfloat16"]),
    Case("more queries than keys", **dense(1, 2, 1, 200, 60, 24, F32), causal=True, gate=GATES["float32"], slow=True),
    Case("window both ways", **dense(1, 1, 1, 270, 900, 32), window=300, slow=True),
    Case(
        "packed heads and sinks",
        **dense(2, 6, 2, 11, 800, 32),
        causal=True,
        window=600,
        sinks=normal(6, mean=5),
        **WITH_LSE,
    ),
    Case("rows that a mask empties", **dense(2, 2, 1, 140, 600, 32), mask=booleans(140, 600, share=0.002), **WITH_LSE),
    Case(
        "bias and lengths",
        **dense(3, 4, 2, 5, 600, 32),
        mask=bias_with_holes(3, 4, 1, 600),
        kv_lengths=I32([600, 0, 77]),
        slow=True,
    ),
    Case("large scores in parts", **dense(2, 1, 1, 131, 1500, 32), scale=40.0, kv_splits=4),
    Case("paged decode", **cached([700, 0, 257, 1], 8, 2, 64, 256), **WITH_LSE),
    Case("pages behind the window", **without_first_pages(cached([150, 200], 2, 1, 32, 48), 2), window=50, slow=True),
    Case("variable lengths", **packed([50, 0, 1, 149, 3], [20, 80, 600, 200, 0], 6, 2, 32), causal=True, **WITH_LSE),
    Case("shared prefix", **dense(2, 2, 2, 70, 40, 32), **prefix(2, 600, 32), prefix_length=550, causal=True),
    Case("split without being asked", **dense(1, 4, 1, 1, 9000, 32), sinks=normal(4, mean=8), **WITH_LSE, slow=True),
    Case(
        "everything at once",
        **cached([300, 0, 45], 4, 2, 32, 64) | {"q": half(90, 4, 32), "query_starts": starts(70, 2, 18)},
        **prefix(2, 100, 32),
        **{"causal": True, "window": 280, "mask": booleans(90, 1, 400, share=0.7), "sinks": normal(4), "kv_splits": 2},
        **WITH_LSE,
        slow=True,
    ),
    Case("no keys", **dense(1, 2, 1, 5, 0, 32), **WITH_LSE),
    Case("no pages", **cached([0], 2, 1, 32, 512) | {"k": half(0, 512, 1, 32), "v": half(0, 512, 1, 32)}, slow=True),
    Case("no queries", **dense(2, 2, 1, 0, 9, 32)),
    Case("prefill", **dense(2, 32, 8, 2048, 2048, 128), causal=True, slow=True),
    Case("windows and sinks", **dense(2, 64, 8, 1000, 1000, 64), causal=True, window=128, sinks=normal(64), slow=True),
    Case("mixed batch", **packed([1500, 1, 1, 700], [1500, 4000, 33, 2100], 28, 4, 128), causal=True, slow=True),
    Case("long decode", **cached([204800, 5000], 8, 2, 128), **WITH_LSE, slow=True),
    Case("small pages", **cached([3000, 17, 1024], 32, 8, 128, 16), **prefix(8, 1024, 128), slow=True),
]

SMALL, PACKED, CACHED = dense(2, 4, 2, 8, 10, 16), packed([3, 5], [4, 6], 4, 2, 16), cached([5, 20], 4, 2, 16, 16)
ERRORS = [
    Refusal("rank", ValueError, "'q' must have the shape", **SMALL | {"q": half(8, 16)}),
    Refusal("dtypes differ", TypeError, "'k' must be DT_FP16", **SMALL | {"k": normal(2, 2, 10, 16)}),
    Refusal("widths differ", ValueError, "'k' must have the shape", **SMALL | {"q": half(2, 4, 8, 32)}),
    Refusal("fewer values", ValueError, "'v' must have the shape", **SMALL | {"v": half(2, 2, 9, 16)}),
    Refusal("groups", ValueError, "4 heads of 'q' .* 3 heads of 'k'", **dense(2, 4, 3, 8, 10, 16)),
    Refusal("batches differ", ValueError, "2 sequences, but 'q' has a batch of 1", **SMALL | {"q": half(1, 4, 8, 16)}),
    Refusal("window", ValueError, "window .* cannot be 0", **SMALL, window=0),
    Refusal("splits", ValueError, "kv_splits must be at least 1", **SMALL, kv_splits=0),
    Refusal("scale", ValueError, "scale must be finite", **SMALL, scale=np.inf),
    Refusal("sinks", ValueError, r"'sinks' must have the shape \[4\]", **SMALL, sinks=normal(2)),
    Refusal("mask rows", ValueError, "'mask' must have the shape", **SMALL, mask=normal(7, 10)),
    Refusal("mask keys", ValueError, "'mask' covers 9 keys, but a sequence has 10", **SMALL, mask=normal(8, 9)),
    Refusal("half a prefix", ValueError, "both prefix_k and prefix_v", **SMALL, prefix_k=half(2, 4, 16)),
    Refusal("prefix length", ValueError, "prefix_length is 5", **SMALL, **prefix(2, 4, 16), prefix_length=5),
    Refusal("long length", ValueError, r"kv_lengths\[1\] is 11", **SMALL, kv_lengths=I32([3, 11])),
    Refusal("starts from 1", ValueError, "must begin with 0", **PACKED | {"query_starts": I32([1, 3, 8])}),
    Refusal("starts fall", ValueError, r"kv_starts\[1\] is 12", **PACKED | {"kv_starts": I32([0, 12, 10])}),
    Refusal("tokens left over", ValueError, "end with the 8 tokens", **PACKED | {"query_starts": I32([0, 3, 7])}),
    Refusal("starts and lengths", ValueError, "kv_starts goes with neither", **PACKED, kv_lengths=I32([1, 1])),
    Refusal("uneven", ValueError, "give query_starts", **CACHED | {"q": half(3, 4, 16)}),
    Refusal("table alone", ValueError, "block_table needs kv_lengths", **CACHED | {"kv_lengths": None}),
    Refusal("missing page", ValueError, r"block_table\[0, 1\] is -1", **CACHED | {"kv_lengths": I32([17, 20])}),
    Refusal(
        "page past the end", ValueError, "is 4, but 'k' has 4 pages", **CACHED | {"block_table": I32([[4, 0]] * 2)}
    ),
    Refusal("negative length", ValueError, r"kv_lengths\[0\] is -1", **CACHED | {"kv_lengths": I32([-1, 20])}),
]

_MIXED = [8192, 1, 300, 4096, 1, 1, 2048, 1500]
BENCHMARKS = [
    *(Case(f"unmasked {n}", **dense(1, 12, 12, n, n, 128), length=n) for n in LENGTHS[:2]),
    Case("unmasked 32768, one head", **dense(1, 1, 1, 32768, 32768, 128), length=32768, goal=0.4),
    Case("unmasked 32768, three heads", **dense(1, 3, 3, 32768, 32768, 128), length=32768, goal=0.4),
    Case("unmasked 3072 by 204800", **dense(1, 1, 1, 3072, 204800, 128), length=204800),
    *(Case(f"causal {n}", **dense(1, 32, 8, n, n, 128), causal=True, length=n) for n in LENGTHS[:2]),
    Case("causal 32768", **dense(1, 2, 1, 32768, 32768, 128), causal=True, length=32768),
    Case("causal 1024 of 204800", **dense(1, 3, 1, 1024, 204800, 128), causal=True, length=204800),
    Case("window 4096 of 32768", **dense(1, 4, 1, 32768, 32768, 128), causal=True, window=4096, length=32768),
    Case("variable lengths", **packed(_MIXED, _MIXED, 8, 2, 128), causal=True, length=4096),
    *(
        Case(f"decode {batch} x {n}", **dense(batch, 32, 8, 1, n, 128), length=n, goal=0.8)
        for batch, n in zip((16, 12, 1, 1), LENGTHS, strict=True)
    ),
    *(
        Case(f"paged decode {batch} x {n}", **cached([n] * batch, 32, 8, 128), length=n, goal=0.8)
        for batch, n in zip((64, 16, 2, 1), LENGTHS, strict=True)
    ),
]
