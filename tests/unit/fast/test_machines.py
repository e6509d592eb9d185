"""Code for other processors, the cache of machine code, and machines that have no native tier."""

import os
import re

import ml_dtypes
import numpy as np
import pytest
from engines import needs_native
from tile_kernels import Kernel, numbers

from pypto.backend.fast import FastEngine, engine
from pypto.backend.fast.native import object_cache
from pypto.backend.fast.native.machine import Machine, MachineCode
from pypto.backend.fast.native.routines.routine import compiled

AVX2 = ["avx", "avx2", "fma", "f16c", "sse4.1", "bmi", "bmi2"]
AVX512 = [*AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl"]
X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"


def varied_kernel():
    kernel = Kernel()
    for dtype in (np.float16, np.int8):
        a, b = kernel.factors(numbers((16, 32), dtype), numbers((32, 32), dtype))
        kernel.store(kernel.op("tmatmul", [a, b], kernel.tile((16, 32), "i" if dtype == np.int8 else "f", "acc")))
    x = kernel.load(numbers((8, 21), np.float16), (8, 32))
    wide = kernel.op("tcvt", [x], kernel.tile((8, 32), valid=(8, 21)))
    for name in ("texp", "tlog", "tsqrt", "trelu"):
        kernel.op(name, [wide], wide)
    for dtype, mode in ((ml_dtypes.bfloat16, "RINT"), (np.float16, "ODD"), (np.int32, "FLOOR"), (np.int64, "ROUND")):
        kernel.store(
            kernel.op("tcvt", [wide], kernel.tile((8, 32), dtype, valid=(8, 21)), f"rmode = #pto<round_mode {mode}>")
        )
    largest = kernel.get(wide, 0)
    for line in ("maximumf {0}, {0} : f32", "divf {0}, {0} : f32", "fptosi {0} : f32 to i64"):
        kernel.define("arith." + line.format(largest), "")
    kernel.store(kernel.op("trowmax", [wide, kernel.tile((8, 64))], kernel.tile((8, 1), layout="dn")))
    return kernel


@needs_native
@pytest.mark.parametrize(
    ("triple", "features", "instruction"),
    [
        (ARM, ["dotprod"], "sdot"),
        pytest.param(ARM, [], "fmla", marks=pytest.mark.slow),
        pytest.param("arm64-apple-darwin", ["dotprod"], "sdot", marks=pytest.mark.slow),
        (X86, AVX2, "vcvtps2ph"),
        pytest.param(X86, [*AVX2, "avxvnni"], "vpdpbusd", marks=pytest.mark.slow),
        pytest.param(X86, AVX512, "vscalefps", marks=pytest.mark.slow),
    ],
)
def test_code_for_any_processor_calls_no_runtime_routine(triple, features, instruction, monkeypatch):
    """The JIT would leave such a call unresolved."""
    listings = []

    def load(machine, text, optimizes):
        listings.append(machine.assembly(text, optimizes))
        return MachineCode(0, None)

    monkeypatch.setattr(engine, "host_machine", lambda: Machine.of(triple, features))
    monkeypatch.setattr(Machine, "load", load)
    try:
        assert not FastEngine(varied_kernel().module()).left_to_python()
    finally:
        compiled.cache_clear()
    glue, *routines = listings
    assert instruction in "".join(routines)
    assert not re.findall(r"^\s*(?:call|blr?\s).*", "".join(routines), re.MULTILINE)
    assert not re.findall(r"^\s*bl\s.*|movabsq\s+\$[a-z_].*|:abs_g0_nc:[a-z_].*", glue, re.MULTILINE)


@pytest.mark.parametrize(
    ("triple", "features"),
    [(X86, ["sse2"]), (X86, set(AVX512) - {"f16c"}), ("i686-pc-linux-gnu", AVX2), ("riscv64-linux-gnu", [])],
)
def test_other_processors_get_no_native_code(triple, features):
    assert Machine.of(triple, features) is None


class TestObjectCache:
    @pytest.fixture(autouse=True)
    def folder(self, tmp_path, monkeypatch):
        monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path))
        object_cache.keep("key", b"code")
        (self.file,) = (tmp_path / "native").iterdir()

    def test_it_gives_back_what_it_kept(self):
        assert (object_cache.find("key"), object_cache.find("another")) == (b"code", None)

    @pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-1] + b"x", lambda data: b""])
    def test_a_damaged_file_is_ignored(self, damage):
        self.file.write_bytes(damage(self.file.read_bytes()))
        assert object_cache.find("key") is None

    @pytest.mark.skipif(not hasattr(os, "geteuid"), reason="needs POSIX permissions")
    def test_a_folder_that_others_can_write_to_is_not_used(self):
        self.file.parent.chmod(0o777)
        assert object_cache.find("key") is None

    @pytest.mark.parametrize("is_off", [False, True])
    def test_without_a_folder_nothing_is_kept(self, is_off, monkeypatch):
        monkeypatch.setenv("PYPTO_CACHE_DIR", "" if is_off else str(self.file))
        object_cache.keep("key", b"code")
        assert object_cache.find("key") is None
