"""The cost of the views at a million instructions, and what autotuning gains. The browser's part needs Chromium."""

import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import timed

import pypto
from pypto import DT_FP16, DT_FP32, Tensor

ROOT = Path(__file__).parents[1]
FRAME = "draw(); for (const { canvas } of charts) canvas.getContext('2d').getImageData(0, 0, 1, 1)"
FRAMES = 8


def product(a: Tensor(), b: Tensor()) -> Tensor():
    return pypto.matmul(a, b, DT_FP16)


def small_tiles(a: Tensor(), b: Tensor()) -> Tensor():
    pypto.set_cube_tile_shapes([64, 64], [64, 64], [64, 64])
    pypto.set_vec_tile_shapes(1, 512)
    return pypto.exp(pypto.matmul(a, b, DT_FP32))


def halves(*shapes):
    return [np.zeros(shape, np.float16) for shape in shapes]


def renderer_seconds(tab):
    return {item["name"]: item["value"] for item in tab.send("Performance.getMetrics")["metrics"]}["ProcessTime"]


def frame(tab):
    start = renderer_seconds(tab)
    for _ in range(FRAMES):
        tab.evaluate(FRAME)
    return f"{1000 * (renderer_seconds(tab) - start) / FRAMES:.0f} ms"


def views(folder):
    sys.path.insert(0, str(ROOT / "tests"))
    from browser import CHROMIUM, browser

    print("| Instructions | `profile` | `save_html` | Page | Opening | Frame | Zoomed | `save_trace` | Trace |")
    print("|---|---|---|---|---|---|---|---|---|")
    for length in (1024, 10240):
        q = halves((1, 4, length, 128))[0]
        prepared = pypto.ops.prepare_flash_attention(q.copy(), q, q, q, causal=False, backend="interpreter")
        profile, seconds = timed(prepared.profile)
        page, trace = folder / "page.html", folder / "trace.json"
        saving = timed(profile.save_html, page)[1], timed(profile.save_trace, trace)[1]
        drawing = ["no browser"] * 3
        if CHROMIUM:
            with browser() as tab:
                tab.open(page)
                tab.send("Performance.enable")
                drawing = [f"{renderer_seconds(tab):.1f} s", frame(tab)]
                tab.evaluate("zoom(0.01)")
                drawing.append(frame(tab))
        sizes = [f"{path.stat().st_size / 1e6:.1f} MB" for path in (page, trace)]
        cells = f"{len(profile.trace):,}", f"{seconds:.1f} s", f"{saving[0]:.1f} s", sizes[0], *drawing
        print("|", " | ".join([*cells, f"{saving[1]:.1f} s", sizes[1]]), "|", flush=True)


def autotuning():
    attention = runpy.run_path(str(ROOT / "docs/generate_picture.py"))["attention"]
    print("\n| Kernel | As written | Best of 64 | Gain | Search |\n|---|---|---|---|---|")
    for name, kernel, arrays in [
        ("GEMM 2048³", product, halves((2048, 2048), (2048, 2048))),
        ("GEMM 1000x3000x1024", product, halves((1000, 3000), (3000, 1024))),
        ("GEMM 1024³ and `exp`, with small requested tiles", small_tiles, halves((1024, 1024), (1024, 1024))),
        ("Attention, 3072 rows", attention, halves(*[(3072, 128)] * 4)),
    ]:
        (_, table), seconds = timed(pypto.autotune, kernel, *arrays)
        times = f"{table.default.time_us:.1f} µs | {table[0].time_us:.1f} µs"
        print(f"| {name} | {times} | {table.speedup:.2f}x | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        views(Path(scratch))
    autotuning()
