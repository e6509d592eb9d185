"""What precedes multi-head latent attention in DeepSeek V3: projections, RMSNorm, RoPE, INT8 and the cache update."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace

import harness
import numpy as np
from harness import BF16_STEP, Array, Comparison, Model, Random, to_bf16, unwritten, wide
from layers import dequantize, quantize_rows, rms_norm
from ml_dtypes import bfloat16

import pypto
from pypto import DT_BF16, DT_FP32, DT_INT8, DT_INT32, DT_INT64, DYNAMIC, STATIC, Tensor

NZ = pypto.TileOpFormat.TILEOP_NZ


@dataclass
class Config:
    batch: int = 4
    query_tokens: int = 2
    hidden: int = 7168
    heads: int = 128
    q_rank: int = 1536
    kv_rank: int = 512
    nope_dim: int = 128
    rope_dim: int = 64
    scale_groups: int = 4
    page_size: int = 128
    pages: int = 128
    epsilon: float = 1e-6
    unroll_list: tuple[int, ...] = (8, 4, 2, 1)


SMALL = Config(
    batch=3, query_tokens=1, hidden=320, heads=3, q_rank=96, kv_rank=64, nope_dim=32, rope_dim=16, page_size=8, pages=4,
    unroll_list=(2, 1),
)  # fmt: skip


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotate [tokens, heads, dim], whose pairs are interleaved. The result has the first of every pair first."""
    tokens, heads, dim = x.shape
    pypto.set_vec_tile_shapes(1, 32, dim, dim)
    pairs = pypto.reshape(pypto.cast(x, DT_FP32), [tokens, heads, dim // 2, 2])
    halves = pypto.reshape(pypto.transpose(pairs, 2, 3), [tokens, heads, dim])
    pypto.set_vec_tile_shapes(1, 32, dim)
    turned = pypto.concat([halves[:, :, dim // 2 :] * -1.0, halves[:, :, : dim // 2]], -1)
    cos, sin = (pypto.cast(pypto.reshape(angle, [tokens, 1, dim]), DT_FP32) for angle in (cos, sin))
    return pypto.cast(halves * cos + turned * sin, x.dtype)


@pypto.frontend.jit(
    pass_options={"cube_l1_reuse_setting": {-1: 4}, "vec_nbuffer_setting": {-1: 2}},
    runtime_options={"stitch_function_max_num": 128},
)
def mla_prologue(
    x: Tensor[[DYNAMIC, STATIC, STATIC], DT_BF16],
    w_dq: Tensor[[STATIC, STATIC], DT_BF16, NZ],
    w_uq: Tensor[[STATIC, STATIC], DT_INT8, NZ],
    w_uq_scale: Tensor[[STATIC], DT_FP32],
    w_uk: Tensor[[STATIC, STATIC, STATIC], DT_BF16],
    w_dkv: Tensor[[STATIC, STATIC], DT_BF16, NZ],
    q_gamma: Tensor[[STATIC], DT_BF16],
    kv_gamma: Tensor[[STATIC], DT_BF16],
    cos: Tensor[[DYNAMIC, STATIC], DT_BF16],
    sin: Tensor[[DYNAMIC, STATIC], DT_BF16],
    slots: Tensor[[DYNAMIC], DT_INT64],
    kv_cache: Tensor[[DYNAMIC, ...], DT_INT8],
    kv_scale_cache: Tensor[[DYNAMIC, ...], DT_FP32],
    rope_cache: Tensor[[DYNAMIC, ...], DT_BF16],
    q_latent: Tensor[[DYNAMIC, ...], DT_INT8],
    q_latent_scale: Tensor[[DYNAMIC, ...], DT_FP32],
    q_nope: Tensor[[DYNAMIC, ...], DT_BF16],
    q_rope: Tensor[[DYNAMIC, ...], DT_BF16],
    config: Config,
) -> None:
    heads, nope_dim, kv_rank = w_uk.shape
    rope_dim, groups = cos.shape[1], config.scale_groups
    tokens = x.shape[0] * x.shape[1]
    x_2d = pypto.reshape(x, [tokens, config.hidden], inplace=True)
    slots_2d = pypto.reshape(slots, [tokens, 1], inplace=True)
    column_scale = pypto.reshape(w_uq_scale, [1, w_uq.shape[1]], inplace=True)
    pypto.experimental.set_operation_options(combine_axis=True)

    for first, count in pypto.loop_unroll(0, tokens, 1, name="tokens", idx_name="t", unroll_list=config.unroll_list):
        block = pypto.view(x_2d, [count, config.hidden], [first, 0])
        cos_block, sin_block = cos[first : first + count], sin[first : first + count]

        pypto.set_semantic_label("query")
        pypto.set_cube_tile_shapes([16, 16], [256, 512], [64, 64])
        compressed = pypto.matmul(block, w_dq, DT_BF16)
        pypto.set_vec_tile_shapes(4, config.q_rank)
        latent, latent_scale = quantize_rows(rms_norm(compressed, q_gamma, config.epsilon))
        pypto.assemble(latent, [first, 0], q_latent)
        pypto.assemble(latent_scale, [first, 0], q_latent_scale)

        pypto.set_cube_tile_shapes([32, 32], [256, 512], [256, 256])
        product = pypto.matmul(latent, w_uq, DT_INT32)
        pypto.set_vec_tile_shapes(8, 1024)
        query = pypto.cast(dequantize(product, latent_scale, column_scale), DT_BF16)
        query = pypto.reshape(query, [count, heads, nope_dim + rope_dim])

        pypto.set_vec_tile_shapes(8, 32, nope_dim)
        by_head = pypto.transpose(pypto.view(query, [count, heads, nope_dim], [0, 0, 0]), 0, 1)
        pypto.set_cube_tile_shapes([16, 16], [128, 128], [256, 256])
        absorbed = pypto.matmul(by_head, w_uk, DT_BF16)
        pypto.set_vec_tile_shapes(4, 8, kv_rank)
        q_nope[first:, :, :] = pypto.transpose(absorbed, 0, 1)
        q_rope[first:, :, :] = rope(pypto.view(query, [count, heads, rope_dim], [0, 0, nope_dim]), cos_block, sin_block)

        pypto.set_semantic_label("key")
        pypto.set_cube_tile_shapes([16, 16], [256, 512], [64, 64])
        key = pypto.matmul(block, w_dkv, DT_BF16)
        key_rope = rope(pypto.reshape(key[:, kv_rank:], [count, 1, rope_dim]), cos_block, sin_block)
        pypto.set_vec_tile_shapes(8, kv_rank)
        normed = rms_norm(key[:, :kv_rank], kv_gamma, config.epsilon)
        pypto.set_vec_tile_shapes(8, groups, kv_rank // groups)
        key_nope, key_scale = quantize_rows(pypto.reshape(normed, [count, groups, kv_rank // groups]))

        pypto.set_semantic_label("cache")
        index = pypto.view(slots_2d, [count, 1], [first, 0])
        for cache, rows in ((kv_cache, key_nope), (kv_scale_cache, key_scale), (rope_cache, key_rope)):
            pypto.set_vec_tile_shapes(8, 1, 1, cache.shape[3])
            cache[:] = pypto.scatter_update(cache, -2, index, pypto.reshape(rows, [count, 1, 1, cache.shape[3]]))


def make_tensors(c: Config) -> SimpleNamespace:
    random, tokens, query_width = Random(), c.batch * c.query_tokens, c.heads * (c.nope_dim + c.rope_dim)
    angles = np.tile(random.uniform(tokens, c.rope_dim // 2, low=0, high=2 * np.pi), 2)
    return SimpleNamespace(
        x=random.normal(c.batch, c.query_tokens, c.hidden),
        w_dq=random.normal(c.hidden, c.q_rank, scale=c.hidden**-0.5),
        w_uq=random.int8(c.q_rank, query_width),
        w_uq_scale=random.int8_scales(query_width, depth=c.q_rank),
        w_uk=random.normal(c.heads, c.nope_dim, c.kv_rank, scale=c.nope_dim**-0.5),
        w_dkv=random.normal(c.hidden, c.kv_rank + c.rope_dim, scale=c.hidden**-0.5),
        q_gamma=random.uniform(c.q_rank, low=0.5, high=1.5, dtype=bfloat16),
        kv_gamma=random.uniform(c.kv_rank, low=0.5, high=1.5, dtype=bfloat16),
        cos=np.cos(angles).astype(bfloat16),
        sin=np.sin(angles).astype(bfloat16),
        slots=random.generator.permutation(c.pages * c.page_size)[:tokens].astype(np.int64),
        kv_cache=np.ones((c.pages, c.page_size, 1, c.kv_rank), np.int8),
        kv_scale_cache=np.ones((c.pages, c.page_size, 1, c.scale_groups), np.float32),
        rope_cache=np.ones((c.pages, c.page_size, 1, c.rope_dim), bfloat16),
        q_latent=unwritten(tokens, c.q_rank, dtype=np.int8),
        q_latent_scale=unwritten(tokens, 1, dtype=np.float32),
        q_nope=unwritten(tokens, c.heads, c.kv_rank),
        q_rope=unwritten(tokens, c.heads, c.rope_dim),
    )


def compare(t: SimpleNamespace, c: Config) -> Iterator[Comparison]:
    def rotated(x: Array) -> Array:
        even, odd = x[..., 0::2], x[..., 1::2]
        return np.dstack([even, odd]) * wide(t.cos)[:, None] + np.dstack([-odd, even]) * wide(t.sin)[:, None]

    x, one_step = t.x.reshape(-1, c.hidden), 1 / 127
    latent, scale = harness.quantize_rows(harness.rms_norm(to_bf16(harness.matmul(x, t.w_dq)), t.q_gamma, c.epsilon))
    yield Comparison("q_latent", t.q_latent, latent, one_step)
    yield Comparison("q_latent_scale", t.q_latent_scale, scale, BF16_STEP)

    query = to_bf16(harness.matmul(latent, t.w_uq) * scale * t.w_uq_scale).reshape(len(x), c.heads, -1)
    absorbed = query[..., : c.nope_dim].swapaxes(0, 1) @ wide(t.w_uk)
    yield Comparison("q_nope", t.q_nope, absorbed.swapaxes(0, 1), BF16_STEP)
    yield Comparison("q_rope", t.q_rope, rotated(query[..., c.nope_dim :]), BF16_STEP)

    key = to_bf16(harness.matmul(x, t.w_dkv))
    normed = harness.rms_norm(key[:, : c.kv_rank], t.kv_gamma, c.epsilon)
    key_nope, key_scale = harness.quantize_rows(normed.reshape(len(x), c.scale_groups, -1))
    for name, rows, tolerance in (
        ("kv_cache", key_nope, one_step),
        ("kv_scale_cache", key_scale, BF16_STEP),
        ("rope_cache", rotated(key[:, None, c.kv_rank :]), BF16_STEP),
    ):
        cache = getattr(t, name).reshape(c.pages * c.page_size, -1)
        yield Comparison(name, cache[t.slots], rows.reshape(len(x), -1), tolerance)
        others = np.delete(cache, t.slots, axis=0)
        yield Comparison("  other slots", others, np.ones_like(others), 0)


MODEL = Model(mla_prologue, make_tensors, compare, small=SMALL, real=Config())

if __name__ == "__main__":
    sys.exit(MODEL.main(__doc__))
