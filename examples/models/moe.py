"""A mixture-of-experts layer as in DeepSeek V3 and GLM: a router over groups of experts, and an INT8 SwiGLU expert."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace

import harness
import numpy as np
from harness import BF16_STEP, Comparison, Model, Random, unwritten, wide
from layers import dequantize, quantize_rows

import pypto
from pypto import DT_BF16, DT_FP32, DT_INT8, DT_INT32, DYNAMIC, STATIC, Tensor


@dataclass
class Config:
    tokens: int = 8
    hidden: int = 7168
    intermediate: int = 2048
    experts: int = 256
    groups: int = 8
    kept_groups: int = 4
    kept_experts: int = 8
    routed_scale: float = 2.5
    router_rows: int = 16
    unroll_list: tuple[int, ...] = (8, 4, 2, 1)


SMALL = Config(
    tokens=7, hidden=200, intermediate=96, experts=40, groups=4, kept_groups=2, kept_experts=3, router_rows=4,
    unroll_list=(4, 1),
)  # fmt: skip


def route(logits: Tensor, bias: Tensor, c: Config) -> tuple[Tensor, Tensor]:
    """The best experts of the best groups, and their weights. The bias steers the choice, but not the weights."""
    rows, live, group_size = logits.shape[0], logits.valid_shape[0], c.experts // c.groups
    pypto.set_vec_tile_shapes(4, c.experts)
    affinity = pypto.sigmoid(logits)
    grouped = pypto.reshape(affinity + bias, [rows, c.groups, group_size], valid_shape=[live, c.groups, group_size])

    pypto.set_vec_tile_shapes(4, c.groups, group_size)
    group_scores = pypto.sum(pypto.topk(grouped, 2, -1, True)[0], -1)
    pypto.set_vec_tile_shapes(4, c.groups)
    _, best_groups = pypto.topk(group_scores, c.kept_groups, -1, True)
    mask = pypto.full([rows, c.groups], 0.0, DT_FP32, valid_shape=[live, c.groups])
    mask = pypto.unsqueeze(pypto.scatter_(mask, 1, best_groups, 1.0), -1)

    pypto.set_vec_tile_shapes(4, c.groups, group_size)
    mask = pypto.expand_clone(mask, [rows, c.groups, group_size], valid_shape=[live, c.groups, group_size])
    eligible = pypto.where(pypto.logical_not(mask), float("-inf"), grouped)
    pypto.set_vec_tile_shapes(4, c.experts)
    _, ids = pypto.topk(pypto.reshape(eligible, [rows, c.experts], valid_shape=[live, c.experts]), c.kept_experts, -1)
    weights = pypto.gather(affinity, 1, ids)
    return ids, weights / pypto.sum(weights, -1, keepdim=True) * c.routed_scale


@pypto.frontend.jit(runtime_options={"stitch_function_max_num": 64}, pass_options={"cube_l1_reuse_setting": {-1: 2}})
def moe(
    x: Tensor[[DYNAMIC, STATIC], DT_BF16],
    w_router: Tensor[[STATIC, STATIC], DT_FP32],
    router_bias: Tensor[[STATIC], DT_FP32],
    w_up: Tensor[[STATIC, STATIC], DT_INT8, pypto.TileOpFormat.TILEOP_NZ],
    w_up_scale: Tensor[[STATIC], DT_FP32],
    w_down: Tensor[[STATIC, STATIC], DT_INT8, pypto.TileOpFormat.TILEOP_NZ],
    w_down_scale: Tensor[[STATIC], DT_FP32],
    expert_ids: Tensor[[DYNAMIC, STATIC], DT_INT32],
    expert_weights: Tensor[[DYNAMIC, STATIC], DT_FP32],
    out: Tensor[[DYNAMIC, STATIC], DT_BF16],
    c: Config,
) -> None:
    tokens = x.shape[0]
    bias, up_scale, down_scale = (
        pypto.reshape(vector, [1, vector.shape[0]], inplace=True) for vector in (router_bias, w_up_scale, w_down_scale)
    )
    w_up.set_cache_policy(pypto.CachePolicy.NONE_CACHEABLE, True)

    for step in pypto.loop((tokens + c.router_rows - 1) // c.router_rows, name="router", idx_name="step"):
        first = step * c.router_rows
        live = (tokens - first).min(c.router_rows)
        block = pypto.view(x, [c.router_rows, c.hidden], [first, 0], valid_shape=[live, c.hidden])
        pypto.set_vec_tile_shapes(1, c.hidden)
        pypto.set_cube_tile_shapes([16, 16], [512, 1024], [16, 16])
        logits = pypto.matmul(pypto.cast(block, DT_FP32), w_router, DT_FP32, b_trans=True)
        expert_ids[first:, :], expert_weights[first:, :] = route(logits, bias, c)

    for first, count in pypto.loop_unroll(tokens, name="expert", idx_name="t", unroll_list=c.unroll_list):
        pypto.set_vec_tile_shapes(1, c.hidden)
        narrow, scale = quantize_rows(pypto.cast(x[first : first + count, :], DT_FP32))
        pypto.set_cube_tile_shapes([32, 32], [256, 512], [256, 256], True)
        product = pypto.matmul(narrow, w_up, DT_INT32)

        pypto.set_vec_tile_shapes(2, c.intermediate)
        both = dequantize(product, scale, up_scale)
        gate, up = both[:, : c.intermediate], both[:, c.intermediate :]
        narrow, scale = quantize_rows(gate / (pypto.exp(gate * -1.0) + 1.0) * up)

        pypto.set_cube_tile_shapes([32, 32], [256, 512], [256, 256])
        product = pypto.matmul(narrow, w_down, DT_INT32)
        pypto.set_vec_tile_shapes(8, 1024)
        out[first:, :] = pypto.cast(dequantize(product, scale, down_scale), DT_BF16)


def make_tensors(c: Config) -> SimpleNamespace:
    random = Random()
    return SimpleNamespace(
        x=random.normal(c.tokens, c.hidden),
        w_router=random.normal(c.experts, c.hidden, scale=c.hidden**-0.5, dtype=np.float32),
        router_bias=random.normal(c.experts, scale=0.1, dtype=np.float32),
        w_up=random.int8(c.hidden, 2 * c.intermediate),
        w_up_scale=random.int8_scales(2 * c.intermediate, depth=c.hidden),
        w_down=random.int8(c.intermediate, c.hidden),
        w_down_scale=random.int8_scales(c.hidden, depth=c.intermediate),
        expert_ids=unwritten(c.tokens, c.kept_experts, dtype=np.int32),
        expert_weights=unwritten(c.tokens, c.kept_experts, dtype=np.float32),
        out=unwritten(c.tokens, c.hidden),
    )


def compare(t: SimpleNamespace, c: Config) -> Iterator[Comparison]:
    affinity = harness.sigmoid(harness.matmul(t.x, t.w_router.T))
    grouped = (affinity + t.router_bias).reshape(c.tokens, c.groups, -1)
    group_ranks = np.argsort(np.argsort(-np.sort(grouped)[..., -2:].sum(-1)))
    eligible = np.where(group_ranks[..., None] < c.kept_groups, grouped, -np.inf).reshape(c.tokens, c.experts)
    ids = np.argsort(-eligible)[:, : c.kept_experts]
    weights = np.take_along_axis(affinity, ids, 1)
    yield Comparison("expert_ids", t.expert_ids, ids, 0)
    yield Comparison(
        "expert_weights", t.expert_weights, weights / weights.sum(-1, keepdims=True) * c.routed_scale, 1e-5
    )

    # BF16 inputs often land on a tie between two INT8 steps, so this rounds as the kernel does, in FP32.
    x = t.x.astype(np.float32)
    steps_per_unit = np.float32(127) / np.abs(x).max(-1, keepdims=True)
    gate, up = np.hsplit(harness.matmul(np.rint(x * steps_per_unit), t.w_up) / steps_per_unit * t.w_up_scale, 2)
    narrow, scale = harness.quantize_rows(gate * harness.sigmoid(gate) * up)
    yield Comparison("out", t.out, harness.matmul(narrow, t.w_down) * scale * wide(t.w_down_scale), BF16_STEP)


MODEL = Model(moe, make_tensors, compare, small=SMALL, real=Config())

if __name__ == "__main__":
    sys.exit(MODEL.main(__doc__))
