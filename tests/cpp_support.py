"""Compiles emitted C++ against a stand-in for the library's headers, and runs it."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")


def compile_cpp(text, *flags):
    command = [
        "g++",
        "-std=c++20",
        "-D__CPU_SIM",
        "-D__DAV_VEC__",
        "-D__DAV_CUBE__",
        f"-I{TESTS / 'cpp'}",
        "-xc++",
        "-",
    ]
    run = subprocess.run([*command, *flags], input=text, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[:4000]


def run_cpp(tmp_path, text, body, *arrays):
    """Runs `body` with the arrays as `a[0]`, `a[1]` and so on, which convert to any pointer."""
    driver = "struct Any { void* p; template <class T> operator T*() const { return (T*)p; } };\n"
    compile_cpp(f'{text}{driver}extern "C" void drive(Any* a) {{ {body} }}', "-shared", "-fPIC", f"-o{tmp_path}/k.so")
    ctypes.CDLL(str(tmp_path / "k.so")).drive((ctypes.c_void_p * len(arrays))(*(a.ctypes.data for a in arrays)))
