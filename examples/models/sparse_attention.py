"""DeepSeek V3.2's sparse attention: a cheap INT8 indexer picks each token's best keys from a paged cache."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from harness import BF16_STEP, Comparison, Model, Random, unwritten, wide

import pypto
from pypto import DT_BF16, DT_FP16, DT_FP32, DT_INT8, DT_INT32, DYNAMIC, SymbolicScalar, Tensor
from pypto.experimental import gather_in_l1, gather_in_ub


@dataclass
class Config:
    lengths: tuple[int, ...] = (4096, 4096, 4001, 1500)
    query_tokens: int = 2
    heads: int = 128
    kv_rank: int = 512
    rope_dim: int = 64
    scale_groups: int = 4
    index_heads: int = 64
    index_dim: int = 128
    selected: int = 2048
    keys_per_step: int = 512
    page_size: int = 128
    max_length: int = 4096

    @property
    def softmax_scale(self) -> float:
        return (self.kv_rank + self.rope_dim) ** -0.5


SMALL = Config(
    lengths=(150, 2, 49), heads=5, kv_rank=64, rope_dim=16, scale_groups=2, index_heads=6, index_dim=32, selected=48,
    keys_per_step=32, page_size=16, max_length=160,
)  # fmt: skip


def index_scores(
    query: Tensor, weights: Tensor, keys: Tensor, key_scales: Tensor, pages: Tensor, visible: SymbolicScalar, c: Config
) -> Tensor:
    """A weighted sum over heads of ReLU(query . key) for each visible key, and minus infinity for the others."""
    pypto.set_vec_tile_shapes(1, c.max_length)
    scores = pypto.full([1, c.max_length], float("-inf"), DT_FP32)
    for first, count in pypto.loop_unroll(pypto.ceildiv(visible, c.page_size), name="pages", unroll_list=[4, 1]):
        for offset in range(count):
            page, start = pages[0, first + offset], (first + offset) * c.page_size
            live = (visible - start).min(c.page_size)
            block = pypto.view(
                keys, [c.page_size, c.index_dim], [page * c.page_size, 0], valid_shape=[live, c.index_dim]
            )
            pypto.set_cube_tile_shapes([64, 64], [128, 128], [128, 128])
            dots = pypto.matmul(query, block, DT_INT32, b_trans=True)
            pypto.set_vec_tile_shapes(c.index_heads, c.page_size)
            mixed = pypto.sum(pypto.maximum(pypto.cast(dots, DT_FP32), 0.0) * weights, 0, keepdim=True)
            scale = pypto.view(key_scales, [1, c.page_size], [page, 0], valid_shape=[1, live])
            pypto.assemble(mixed * pypto.cast(scale, DT_FP32), [0, start], scores)
    return scores


def gather_latents(cache: Tensor, scales: Tensor, positions: Tensor, pages: Tensor, c: Config) -> Tensor:
    """The cached latents at some positions of one sequence, restored from INT8."""
    rows, live, group = c.keys_per_step, positions.valid_shape[1], c.kv_rank // c.scale_groups
    pypto.set_vec_tile_shapes(16, c.kv_rank)
    narrow = gather_in_ub(cache, positions, pages, c.page_size, -2)
    scale = gather_in_ub(scales, positions, pages, c.page_size, -2)
    steps = pypto.cast(pypto.cast(narrow, DT_FP16), DT_FP32)
    steps = pypto.reshape(steps, [rows * c.scale_groups, group], valid_shape=[live * c.scale_groups, group])
    scale = pypto.reshape(scale, [rows * c.scale_groups, 1], valid_shape=[live * c.scale_groups, 1])
    pypto.set_vec_tile_shapes(64, group)
    return pypto.reshape(pypto.cast(steps * scale, DT_BF16), [rows, c.kv_rank], valid_shape=[live, c.kv_rank])


@pypto.frontend.jit(runtime_options={"device_sched_mode": 3}, pass_options={"cube_nbuffer_setting": {-1: 2}})
def sparse_attention(
    index_query: Tensor[[DYNAMIC, ...], DT_INT8],
    index_weights: Tensor[[DYNAMIC, ...], DT_FP32],
    index_cache: Tensor[[DYNAMIC, ...], DT_INT8],
    index_scale_cache: Tensor[[DYNAMIC, ...], DT_FP16],
    q_nope: Tensor[[DYNAMIC, ...], DT_BF16],
    q_rope: Tensor[[DYNAMIC, ...], DT_BF16],
    kv_cache: Tensor[[DYNAMIC, ...], DT_INT8],
    kv_scale_cache: Tensor[[DYNAMIC, ...], DT_FP32],
    rope_cache: Tensor[[DYNAMIC, ...], DT_BF16],
    page_table: Tensor[[DYNAMIC, DYNAMIC], DT_INT32],
    lengths: Tensor[[DYNAMIC], DT_INT32],
    chosen: Tensor[[DYNAMIC, ...], DT_INT32],
    out: Tensor[[DYNAMIC, ...], DT_BF16],
    c: Config,
) -> None:
    batch, tokens, slots = lengths.shape[0], q_nope.shape[0], kv_cache.shape[0] * c.page_size
    query_tokens = tokens // batch
    index_query_2d = pypto.reshape(index_query, [tokens * c.index_heads, c.index_dim], inplace=True)
    index_weights_2d = pypto.reshape(index_weights, [tokens * c.index_heads, 1], inplace=True)
    q_nope_2d, q_rope_2d, out_2d = (
        pypto.reshape(each, [tokens * c.heads, each.shape[2]], inplace=True) for each in (q_nope, q_rope, out)
    )
    index_keys, latents, latent_scales, rope_keys = (
        pypto.reshape(cache, [slots, cache.shape[3]], inplace=True)
        for cache in (index_cache, kv_cache, kv_scale_cache, rope_cache)
    )

    for b in pypto.loop(batch, name="sequences", idx_name="b"):
        pages = pypto.view(page_table, [1, c.max_length // c.page_size], [b, 0])
        for s in pypto.loop(query_tokens, name="tokens", idx_name="s"):
            token, visible = b * query_tokens + s, lengths[b] - query_tokens + 1 + s
            kept = visible.min(c.selected)

            pypto.set_semantic_label("indexer")
            probe = pypto.view(index_query_2d, [c.index_heads, c.index_dim], [token * c.index_heads, 0])
            weights = pypto.view(index_weights_2d, [c.index_heads, 1], [token * c.index_heads, 0])
            scores = index_scores(probe, weights, index_keys, index_scale_cache, pages, visible, c)
            pypto.set_vec_tile_shapes(1, c.max_length)
            _, best = pypto.topk(scores, c.selected, -1, True)
            if visible < c.selected:
                chosen[token : token + 1, :] = pypto.full([1, c.selected], -1, DT_INT32)
            pypto.assemble(pypto.view(best, [1, c.selected], [0, 0], valid_shape=[1, kept]), [token, 0], chosen)

            pypto.set_semantic_label("attention")
            rows = slice(token * c.heads, (token + 1) * c.heads)
            peak, mass = pypto.tensor([c.heads, 1], DT_FP32, "peak"), pypto.tensor([c.heads, 1], DT_FP32, "mass")
            total = pypto.tensor([c.heads, c.kv_rank], DT_FP32, "total")
            for start in pypto.loop(0, kept, c.keys_per_step, name="keys", idx_name="k", unroll_list=[4, 1]):
                live = (kept - start).min(c.keys_per_step)
                positions = pypto.view(chosen, [1, c.keys_per_step], [token, start], valid_shape=[1, live])
                latent = gather_latents(latents, latent_scales, positions, pages, c)
                pypto.set_cube_tile_shapes([128, 128], [64, 256], [256, 256])
                key_rope = gather_in_l1(rope_keys, positions, pages, c.page_size, c.rope_dim, True, True)
                content = pypto.matmul(q_nope_2d[rows], latent, DT_FP32, b_trans=True)
                position = pypto.matmul(q_rope_2d[rows], key_rope, DT_FP32, b_trans=True)

                pypto.set_vec_tile_shapes(16, c.keys_per_step)
                logits = (content + position) * c.softmax_scale
                step_peak = pypto.amax(logits, -1, keepdim=True)
                odds = pypto.exp(logits - step_peak)
                step_mass = pypto.sum(odds, -1, keepdim=True)
                pypto.set_cube_tile_shapes([128, 128], [128, 256], [128, 128])
                step_total = pypto.matmul(pypto.cast(odds, DT_BF16), latent, DT_FP32)

                pypto.set_vec_tile_shapes(16, c.kv_rank)
                if pypto.is_loop_begin(start):
                    peak[:], mass[:], total[:] = step_peak, step_mass, step_total
                else:
                    new_peak = pypto.maximum(peak, step_peak)
                    old_share, new_share = pypto.exp(peak - new_peak), pypto.exp(step_peak - new_peak)
                    mass[:] = mass * old_share + step_mass * new_share
                    total[:] = total * old_share + step_total * new_share
                    peak[:] = new_peak
                if pypto.is_loop_end(start):
                    out_2d[rows] = pypto.cast(total / mass, DT_BF16)


def make_tensors(c: Config) -> SimpleNamespace:
    random, tokens = Random(), len(c.lengths) * c.query_tokens
    pages = len(c.lengths) * c.max_length // c.page_size
    return SimpleNamespace(
        index_query=random.int8(tokens, c.index_heads, c.index_dim),
        index_weights=random.int8_scales(tokens, c.index_heads, depth=c.index_dim),
        index_cache=random.int8(pages, c.page_size, 1, c.index_dim),
        index_scale_cache=random.int8_scales(pages, c.page_size, dtype=np.float16),
        q_nope=random.normal(tokens, c.heads, c.kv_rank),
        q_rope=random.normal(tokens, c.heads, c.rope_dim),
        kv_cache=random.int8(pages, c.page_size, 1, c.kv_rank),
        kv_scale_cache=random.int8_scales(pages, c.page_size, 1, c.scale_groups),
        rope_cache=random.normal(pages, c.page_size, 1, c.rope_dim),
        page_table=random.page_table(c.lengths, c.page_size, pages),
        lengths=np.array(c.lengths, np.int32),
        chosen=unwritten(tokens, c.selected, dtype=np.int32),
        out=unwritten(tokens, c.heads, c.kv_rank),
    )


def compare(t: SimpleNamespace, c: Config) -> Iterator[Comparison]:
    """Keys with nearly equal scores may swap, so the choice is judged by its scores, and attention given the choice."""
    chosen_scores, best_scores = np.zeros((2, *t.chosen.shape))
    distinct, counts, out = [], [], np.empty(t.out.shape)
    for token, chosen in enumerate(t.chosen):
        b, s = divmod(token, c.query_tokens)
        positions = np.arange(c.lengths[b] - c.query_tokens + 1 + s)
        page, row = t.page_table[b, positions // c.page_size], positions % c.page_size
        dots = wide(t.index_query[token]) @ wide(t.index_cache[page, row, 0]).T
        scores = wide(t.index_weights[token]) @ np.maximum(dots, 0) * t.index_scale_cache[page, row]
        kept, chosen = min(len(scores), c.selected), chosen[chosen != -1]
        distinct.append(len(set(chosen)))
        counts.append(kept)
        chosen_scores[token, : len(chosen)], best_scores[token, :kept] = scores[chosen], np.sort(scores)[::-1][:kept]

        slots = page[chosen], row[chosen], 0
        latent = t.kv_cache[slots] * wide(t.kv_scale_cache[slots]).repeat(c.kv_rank // c.scale_groups, -1)
        logits = (
            wide(t.q_nope[token]) @ latent.T + wide(t.q_rope[token]) @ wide(t.rope_cache[slots]).T
        ) * c.softmax_scale
        odds = np.exp(logits - logits.max(-1, keepdims=True))
        out[token] = odds @ latent / odds.sum(-1, keepdims=True)
    yield Comparison("keys chosen", np.array(distinct), np.array(counts), 0)
    yield Comparison("their scores", chosen_scores, best_scores, 1e-5)
    yield Comparison("out", t.out, out, BF16_STEP)


MODEL = Model(sparse_attention, make_tensors, compare, small=SMALL, real=Config())

if __name__ == "__main__":
    sys.exit(MODEL.main(__doc__))
