"""What the cases of the softmax attention operators share."""

import numpy as np
from operator_cases import F16, I32, Data, Work, normal

PUBLISHED = {"atol": 0.02, "rtol": 0.1, "max_error": 0.05}
"""The family's gate. The ones below are tighter: over thousands of keys, an output of zeros would come near to it."""
GATES = {"float16": {"atol": 1e-3, "rtol": 2e-3}, "bfloat16": {"atol": 8e-3, "rtol": 2e-2}, "float32": {"atol": 1e-5}}
GATES = {name: limits | {"max_error": PUBLISHED["max_error"]} for name, limits in GATES.items()}
LSE = {"atol": 1e-4, "rtol": 1e-5, "equal_nonfinite": True}
LENGTHS = (1024, 4096, 32768, 204800)
_ROWS_AT_A_TIME = 1024


def starts(*lengths):
    return np.cumsum([0, *lengths], dtype=I32)


def paged(lengths, page_size, **row_shapes):
    """Caches whose pages are shuffled. Rows that hold no key are NaN, and unused entries of the table are -1."""
    lengths = np.array(lengths, I32)
    held = np.clip(lengths[:, None] - np.arange(0, lengths.max() + page_size, page_size), 0, page_size)
    pages = np.count_nonzero(held) + 1
    table, rows = np.full(held.shape, -1, I32), np.zeros(pages, int)
    table[held > 0] = np.random.default_rng(0).permutation(pages)[1:]
    rows[table[held > 0]] = held[held > 0]

    def fill(rng, shape):
        cache = rng.standard_normal(shape, np.float32)
        cache[np.arange(page_size) >= rows[:, None]] = np.nan
        return cache

    caches = {name: Data((pages, page_size, *shape), F16, fill) for name, shape in row_shapes.items()}
    return {**caches, "block_table": table, "kv_lengths": lengths}


def dense(batch, heads, kv_heads, tokens, keys, width, dtype=F16):
    kv = normal(batch, kv_heads, keys, width, dtype=dtype)
    return {"q": normal(batch, heads, tokens, width, dtype=dtype), "k": kv, "v": kv}


def booleans(*shape, share):
    return Data(shape, np.bool_, lambda rng, shape: rng.random(shape) < share)


def visible(tokens, keys, causal, window):
    """For each query, the start and stop of the keys that it sees."""
    own = np.arange(tokens) + keys - tokens
    reach = keys + tokens if window is None else window
    return np.clip(own - reach + 1, 0, keys), np.clip(own + (1 if causal else reach), 0, keys)


def sequences(q, k, query_starts=None, kv_starts=None, kv_lengths=None, block_table=None, **_):
    """For each sequence, its numbers of queries and of its own keys."""
    if kv_lengths is None:
        kv_lengths = [k.shape[2]] * len(k) if kv_starts is None else np.diff(kv_starts)
    even = q.shape[2] if q.ndim == 4 else len(q) // max(len(kv_lengths), 1)
    tokens = [even] * len(kv_lengths) if query_starts is None else np.diff(query_starts)
    return [(int(n), int(m)) for n, m in zip(tokens, kv_lengths, strict=True)]


def attention(q, k, v, *, causal=False, window=None, mask=None, sinks=None, scale=None, return_lse=False, **layout):
    """The arguments are those of `flash_attention`."""
    out, lse = np.zeros((*q.shape[:-1], v.shape[-1])), np.zeros(q.shape[:-1])
    mask = None if mask is None else np.broadcast_to(mask, (*q.shape[:-1], mask.shape[-1]))
    scale, first = q.shape[-1] ** -0.5 if scale is None else scale, 0
    for sequence, (tokens, length) in enumerate(sequences(q, k, **layout)):
        keys, values = (
            _rows(x, layout.get(p), sequence, length, **layout) for x, p in ((k, "prefix_k"), (v, "prefix_v"))
        )
        start, stop = visible(tokens, keys.shape[1], causal, window)
        key = np.arange(keys.shape[1])
        for head, token in np.ndindex(q.shape[1], -(-tokens // _ROWS_AT_A_TIME)):
            rows = np.arange(token * _ROWS_AT_A_TIME, min(tokens, (token + 1) * _ROWS_AT_A_TIME))
            at, group = (sequence, head, rows) if q.ndim == 4 else (first + rows, head), head * len(keys) // q.shape[1]
            scores = q[at] @ keys[group].T * scale
            if mask is not None:
                given = mask[at][:, : len(key)]
                scores = np.where(given, scores, -np.inf) if mask.dtype == bool else scores + given
            scores[(key < start[rows, None]) | (key >= stop[rows, None])] = -np.inf
            sink = -np.inf if sinks is None else sinks[head]
            peak = np.nan_to_num(scores.max(1, keepdims=True, initial=sink))
            weights = np.exp(scores - peak)
            mass = weights.sum(1, keepdims=True) + np.exp(sink - peak)
            out[at] = weights @ values[group] / np.where(mass > 0, mass, 1)
            with np.errstate(divide="ignore"):
                lse[at] = (peak + np.log(mass))[:, 0]
        first += tokens
    return (out, lse) if return_lse else out


def _rows(x, prefix, sequence, length, *, kv_starts=None, block_table=None, prefix_length=None, **_):
    """A sequence's keys or values, as `[heads, keys, width]`."""
    key = np.arange(length)
    if block_table is not None:
        own = x[block_table[sequence, key // x.shape[1]], key % x.shape[1]].swapaxes(0, 1)
    else:
        own = x[sequence][:, key] if kv_starts is None else x[kv_starts[sequence] + key].swapaxes(0, 1)
    return own if prefix is None else np.concatenate([prefix[:, :prefix_length], own], 1)


def counts(q, k, *, causal=False, window=None, prefix_k=None, **layout):
    """For one head: the pairs of a query and a key that it sees, and the keys that any query sees."""
    shared = 0 if prefix_k is None else prefix_k.shape[1]
    spans = [visible(tokens, shared + keys, causal, window) for tokens, keys in sequences(q, k, **layout) if tokens]
    pairs = sum(int((stop - start).sum()) for start, stop in spans)
    return pairs, shared + sum(int(stop[-1] - max(start[0], shared)) for start, stop in spans)


def work(q, k, v, **options):
    pairs, keys = counts(q, k, **options)
    widths, kv_heads = k.shape[-1] + v.shape[-1], k.shape[2 if "block_table" in options else 1]
    cells = (q.size // q.shape[-1] + keys * kv_heads) * widths
    return Work(2 * pairs * q.shape[1] * widths, cells * q.itemsize, q.dtype.type)
