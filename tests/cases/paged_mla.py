import numpy as np
from cases._attention import GATES, LENGTHS, LSE, attention, booleans, counts, paged, starts
from operator_cases import F16, I32, Case, Refusal, Work, normal

GATE = GATES["float16"]


def reference(q, q_rope, latent, k_rope, **options):
    keys = np.concatenate([latent, k_rope], -1)
    return attention(np.concatenate([q, q_rope], -1), keys[:, :, None], latent[:, :, None], **options)


def work(q, q_rope, latent, k_rope, **options):
    pairs, keys = counts(q, latent, **options)
    width, rope_width = q.shape[2], q_rope.shape[2]
    moved = 2 * q.nbytes + q_rope.nbytes + keys * (width + rope_width) * q.itemsize
    return Work(2 * pairs * q.shape[1] * (2 * width + rope_width), moved)


def inputs(tokens, heads, lengths, width=512, rope_width=64, page_size=128):
    queries = {"q": normal(tokens, heads, width, dtype=F16), "q_rope": normal(tokens, heads, rope_width, dtype=F16)}
    return queries | paged(lengths, page_size, latent=(width,), k_rope=(rope_width,))


CORRECTNESS = [
    Case("decode", **inputs(3, 16, [700, 0, 128]), return_lse=True, gate=[GATE, LSE]),
    Case("several tokens", **inputs(6, 24, [300, 2], 64, 16, 256), causal=True, scale=0.2, kv_splits=2, slow=True),
    Case(
        "ragged, with every option",
        **inputs(7, 4, [90, 30, 260], 48, 8, 160),
        **{"query_starts": starts(4, 0, 3), "window": 100, "mask": booleans(7, 1, 260, share=0.5), "sinks": normal(4)},
        slow=True,
    ),
    Case("128 heads", **inputs(8, 128, [16384, 4096, 128, 6145]), causal=True, slow=True),
]
SMALL = inputs(2, 4, [5, 20], 32, 16, 16)
ERRORS = [
    Refusal(
        "rope widths", ValueError, "'k_rope' must have the shape", **SMALL | {"q_rope": normal(2, 4, 8, dtype=F16)}
    ),
    Refusal("dtype", TypeError, "'latent' must be DT_FP16", **SMALL | {"latent": normal(4, 16, 32)}),
    Refusal("float table", TypeError, "'block_table' must be DT_INT32", **SMALL | {"block_table": normal(2, 3)}),
    Refusal("missing page", ValueError, "is -1, but 'latent' has 4 pages", **SMALL | {"kv_lengths": I32([17, 20])}),
    Refusal("long length", ValueError, "room for 0 to 48 keys", **SMALL | {"kv_lengths": I32([5, 49])}),
]
BENCHMARKS = [
    Case(f"{heads} heads, {batch} x {n}", **inputs(batch, heads, [n] * batch), length=n, goal=goal)
    for heads, goal in ((16, 0.8), (128, None))
    for batch, n in zip((96, 24, 4, 1), LENGTHS, strict=True)
]
