"""Writes profile.png: part of the page of an attention kernel's profile. It needs Chromium."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import pypto
from pypto import DT_FP16, DT_FP32, Tensor

PICTURE = Path(__file__).with_name("profile.png")
LENGTH, DEPTH, ROWS, KEYS = 3072, 128, 128, 256


@pypto.jit
def attention(q: Tensor(), k: Tensor(), v: Tensor(), out: Tensor()):
    for i in pypto.loop(0, LENGTH, ROWS):
        peak = pypto.full([ROWS, 1], -1e30, DT_FP32)
        mass, total = pypto.zeros([ROWS, 1]), pypto.zeros([ROWS, DEPTH])
        for j in pypto.loop(0, LENGTH, KEYS):
            qi, kj, vj = q[i : i + ROWS], k[j : j + KEYS], v[j : j + KEYS]
            s = pypto.matmul(qi, kj, DT_FP32, b_trans=True)
            top = pypto.maximum(peak, s.amax(-1, True))
            p = pypto.exp((s - top) * DEPTH**-0.5)
            kept = pypto.exp((peak - top) * DEPTH**-0.5)
            mass, peak = mass * kept + p.sum(-1, True), top
            p = pypto.cast(p, DT_FP16)
            part = pypto.matmul(p, vj, DT_FP32)
            total = total * kept + part
        out[i : i + ROWS] = pypto.cast(total / mass, DT_FP16)


def main():
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from browser import browser

    arrays = [np.zeros((LENGTH, DEPTH), np.float16) for _ in range(4)]
    profile = pypto.compile(attention, *arrays).profile(*arrays)
    with tempfile.TemporaryDirectory() as folder, browser() as tab:
        profile.save_html(page := Path(folder, "attention.html"))
        tab.open(page, width=1240)
        tab.evaluate(f"look(0, {profile.cycles / 2}); draw()")
        trace = profile.trace_of(["cube 0"])
        products = [row for row, site in enumerate(trace.site) if profile.sites[site].macs]
        row = min(products, key=lambda row: abs(trace.start[row] - 0.3 * profile.cycles))
        lane = tab.evaluate("charts[0].bands.findIndex((band) => band.name === 'PIPE_M')")
        tab.mouse("mouseMoved", *tab.point_at(0, lane, (trace.start[row] + trace.end[row]) / 2))
        # Over the strips, where it hides none of the pipes.
        tab.evaluate("Object.assign(byId('tip').style, { left: '800px', top: '222px' })")
        height = tab.evaluate("byId('legend').parentElement.getBoundingClientRect().bottom + 10")
        PICTURE.write_bytes(tab.screenshot(clip={"x": 12, "y": 8, "width": 1216, "height": height - 8, "scale": 1}))


if __name__ == "__main__":
    main()
