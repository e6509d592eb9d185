"""What a new user does, on an installed package. It takes a list of the package's files, and the extra."""

import platform
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

import pypto


@pypto.frontend.jit
def layer(x, weights, out):
    for row in pypto.loop(0, x.shape[0], 32):
        scores = pypto.matmul(x[row : row + 32], weights, pypto.DT_FP32)
        if row > 0:
            scores = scores * 2
        out[row : row + 32] = pypto.softmax(scores, -1)


def check_files(names):
    site = Path(pypto.__file__).parents[1]
    assert site.is_relative_to(sys.prefix), f"pypto came from {site}"
    assert "pypto/py.typed" in names
    assert not (missing := [name for name in names if not (site / name).is_file()]), missing


def check_kernel():
    x, weights = (np.random.default_rng(0).uniform(-1, 1, (n, 48)).astype(np.float16) for n in (70, 48))
    scores = x.astype(float) @ weights
    scores[32:] *= 2
    for engine in ("interpreter", "fast"):
        out = np.zeros((70, 48), np.float32)
        compiled = pypto.compile(layer, x, weights, out, engine=engine)
        compiled(x, weights, out)
        np.testing.assert_allclose(out, np.exp(scores) / np.exp(scores).sum(-1, keepdims=True), rtol=1e-4)
    assert "AICORE" in compiled.emit("cpp")
    Path("layer.mlir").write_text(compiled.ir("pypto"))
    with ThreadPoolExecutor(2) as pool:
        assert str(pypto.autotune(layer, x, weights, out, budget=2, executor=pool, record="tuned.json").table)
    Path("tuned.json").unlink()


def check_operator():
    import ml_dtypes

    x = np.arange(64).reshape(2, 32).astype(ml_dtypes.bfloat16)
    with pypto.ops.prepare_vector_add(np.empty_like(x), x, x) as prepared:
        assert (prepared.run() == x + x).all()
        assert "vector_add" in prepared.emit("h") and "AICORE" in prepared.emit("cpp")


def check_commands():
    def output(command, *arguments):
        return subprocess.check_output([Path(sysconfig.get_path("scripts"), command), *arguments], text=True)

    output("pypto", "profile", "layer.mlir", "--html", "profile.html")
    assert "<script" in Path("profile.html").read_text(encoding="utf-8")
    assert "pto.tstore" in output("pypto-opt", "layer.mlir", "-p", "pypto-pipeline")


def main(listing, extra):
    assert not {"torch", "llvmlite"} & sys.modules.keys()
    check_files(Path(listing).read_text().splitlines())
    check_kernel()
    check_operator()
    check_commands()
    assert ("llvmlite" in sys.modules) == bool(extra)
    if "openblas" in np.show_config("dicts")["Build Dependencies"]["blas"]["name"]:
        assert threadpool_info(), "threadpoolctl does not find NumPy's BLAS"
    versions = sorted(f"{package.name} {package.version}" for package in distributions())
    print(f"Python {platform.python_version()}: {', '.join(versions)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
