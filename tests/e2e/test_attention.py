"""What the attention operators promise beyond their cases."""

import numpy as np
import pytest
from cases._attention import GATES, LSE, attention, booleans, dense, paged, starts
from operator_cases import F16, I32, Case, normal, widened

import pypto
from pypto import ops
from pypto.debug import assert_close


def random_options(seed):
    """Any layout of the queries, with any of the keys and any of the other options."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def half(*shape):
        return normal(*shape, dtype=F16)

    batch, kv_heads, width, value_width = pick(1, 2, 3), pick(1, 2), pick(8, 32, 72), pick(16, 40)
    heads, tokens = kv_heads * pick(1, 2, 3, 8), [pick(0, 1, 2, 37, 140) for _ in range(batch)]
    lengths, even = [pick(0, 1, 100, 512, 700, 1300) for _ in range(batch)], max(tokens[0], 1)
    options = pick(
        {"q": half(batch, heads, even, width)},
        {"q": half(batch * even, heads, width)},
        {"q": half(sum(tokens), heads, width), "query_starts": starts(*tokens)},
    )
    widths = {"k": width, "v": value_width}
    options |= pick(
        {name: half(batch, kv_heads, max(lengths), n) for name, n in widths.items()}
        | {"kv_lengths": pick(None, I32(lengths))},
        {name: half(sum(lengths), kv_heads, n) for name, n in widths.items()} | {"kv_starts": starts(*lengths)},
        paged(lengths, pick(1, 48, 256, 600), **{name: (kv_heads, n) for name, n in widths.items()}),
    )
    shared = pick(0, 0, 30, 520)
    options |= {f"prefix_{name}": half(kv_heads, shared, n) for name, n in widths.items() if shared}
    mask_shape = [*(pick(1, size) for size in options["q"].shape[:-1]), shared + max(lengths)]
    return options | {
        "causal": pick(False, True),
        "window": pick(None, None, 1, 90, 600),
        "mask": pick(None, None, booleans(*mask_shape, share=0.5), half(*mask_shape)),
        "sinks": pick(None, normal(heads)),
        "kv_splits": pick(None, None, 2, 5),
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_options_combine_freely(seed):
    arguments = Case("", **random_options(seed), return_lse=True).arguments()
    out, lse = ops.flash_attention(**arguments, backend="interpreter")
    golden, golden_lse = attention(**widened(arguments))
    assert_close(out, golden, **GATES["float16"])
    assert_close(lse, golden_lse, **LSE)


def test_lengths_are_read_and_checked_at_every_run():
    arguments = Case("", q=normal(2, 2, 16, dtype=F16), **paged([300, 9], 256, k=(1, 16), v=(1, 16))).arguments()
    out, lengths = np.empty_like(arguments["q"]), arguments["kv_lengths"]
    with ops.prepare_flash_attention(out, **arguments) as prepared:
        lengths[0] = 200
        assert_close(prepared.run(), attention(**widened(arguments)), **GATES["float16"])
        before, lengths[:] = out.copy(), (100, 257)
        with pytest.raises(pypto.PyptoError, match=r"block_table\[1, 1\] is -1"):
            prepared.run()
    np.testing.assert_array_equal(out, before)


def prepared_for(length, **options):
    arguments = Case("", **dense(1, 1, 1, length, length, 128), **options).arguments(filled=False)
    return ops.prepare_flash_attention(np.empty_like(arguments["q"]), **arguments)


@pytest.mark.slow
def test_masked_tiles_are_skipped():
    length, rows, reach = 4096, 128, 300
    whole, causal, windowed = (
        prepared_for(length, **options).profile().macs
        for options in ({}, {"causal": True}, {"causal": True, "window": reach})
    )
    assert whole == 2 * length * length * 128
    assert causal == whole * (length + rows) / (2 * length)
    assert windowed <= whole * (reach + rows) / length


def test_workspace_does_not_grow_with_the_length():
    assert 0 < prepared_for(204800).workspace_bytes == prepared_for(102400).workspace_bytes < 64 << 20
