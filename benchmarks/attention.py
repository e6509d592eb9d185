"""Attention written in the tensor API, against the hand-scheduled F1 in the same cycle model.

Every time is an estimate of the model, with the cost of launching.
"""

import sys

import experts
import numpy as np
from measuring import verdict

import pypto
from pypto import DT_FP16, DT_FP32, ops

ROWS, KEYS, D = 128, 256, 128
LIMIT = 1.1


@pypto.jit
def textbook(q, k, v, out):
    """The online softmax, with nothing said about tiles or cores."""
    for row in pypto.loop(0, q.shape[0], ROWS):
        peak, mass = pypto.full([ROWS, 1], -1e30, DT_FP32), pypto.zeros([ROWS, 1], DT_FP32)
        total = pypto.zeros([ROWS, D], DT_FP32)
        for key in pypto.loop(0, k.shape[0], KEYS):
            scores = pypto.matmul(q[row : row + ROWS], k[key : key + KEYS], DT_FP32, b_trans=True) * D**-0.5
            higher = pypto.maximum(peak, pypto.amax(scores, -1, keepdim=True))
            weights, kept = pypto.exp(scores - higher), pypto.exp(peak - higher)
            mass = mass * kept + pypto.sum(weights, -1, keepdim=True)
            total = total * kept + pypto.matmul(pypto.cast(weights, DT_FP16), v[key : key + KEYS], DT_FP32)
            peak = higher
        out[row : row + ROWS] = pypto.cast(total / mass, DT_FP16)


@pypto.jit
def branching(q, k, v, out):
    """The same as the vendor's users write it: with tile shapes, and branches for the first and the last trip."""
    pypto.set_cube_tile_shapes([128, 128], [128, 128], [128, 128])
    pypto.set_vec_tile_shapes(32, KEYS)
    for block in pypto.loop(q.shape[0] // ROWS):
        peak, mass, total = (pypto.tensor([ROWS, width], DT_FP32) for width in (1, 1, D))
        for step in pypto.loop(k.shape[0] // KEYS):
            keys, values = (pypto.view(x, [KEYS, D], [step * KEYS, 0]) for x in (k, v))
            scores = pypto.matmul(pypto.view(q, [ROWS, D], [block * ROWS, 0]), keys, DT_FP32, b_trans=True) * D**-0.5
            top = pypto.amax(scores, -1, keepdim=True)
            if pypto.is_loop_begin(step):
                weights = pypto.exp(scores - top)
                new_mass = pypto.sum(weights, -1, keepdim=True)
                new_total = pypto.matmul(pypto.cast(weights, DT_FP16), values, DT_FP32)
                if pypto.is_loop_end(step):
                    pypto.assemble(pypto.cast(new_total / new_mass, DT_FP16), [block * ROWS, 0], out)
                else:
                    total[:] = new_total
                peak[:], mass[:] = top, new_mass
            else:
                higher = pypto.maximum(peak, top)
                weights, kept = pypto.exp(scores - higher), pypto.exp(peak - higher)
                new_mass = mass * kept + pypto.sum(weights, -1, keepdim=True)
                new_total = total * kept + pypto.matmul(pypto.cast(weights, DT_FP16), values, DT_FP32)
                if pypto.is_loop_end(step):
                    pypto.assemble(pypto.cast(new_total / new_mass, DT_FP16), [block * ROWS, 0], out)
                else:
                    total[:] = new_total
                peak[:], mass[:] = higher, new_mass


def arrays(s0, s1):
    return [np.zeros((rows, D), np.float16) for rows in (s0, s1, s1, s0)]


def times_us(s0, s1):
    q, k, v, out = arguments = arrays(s0, s1)
    for kernel in (textbook, branching):
        yield pypto.compile(kernel, *arguments).profile(*arguments).time_us
    with ops.prepare_flash_attention(*(x[None, None] for x in (out, q, k, v)), causal=False) as prepared:
        yield prepared.profile().time_us


def main():
    print(f"{'queries x keys':16}{'F1, us':>10}{'textbook':>10}{'branching':>11}{'library':>10}")
    ratios = []
    for s0 in (128, 512, 2048, 8192):
        for s1 in (1024, 2048, 4096, 8192):
            expert = experts.f1(s0, s1).profile().time_us
            ratios.append([time / expert for time in times_us(s0, s1)])
            print(f"{f'{s0} x {s1}':16}{expert:10.1f}{ratios[-1][0]:9.2f}x{ratios[-1][1]:10.2f}x{ratios[-1][2]:9.2f}x")
    worst = np.max(ratios, axis=0)
    met = worst.max() <= LIMIT
    print(f"{'worst':26}{worst[0]:9.2f}x{worst[1]:10.2f}x{worst[2]:9.2f}x   at most {LIMIT}x: {verdict(met)}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
