"""Writes api.md from the functions, dtypes and enums that `pypto` exports."""

import inspect
from enum import EnumType
from pathlib import Path

import pypto
from pypto.frontend.dtypes import ELEMENTS
from pypto.frontend.tensor import OPERATIONS, plain_signature

PAGE = Path(__file__).with_name("api.md")
SECTIONS = {
    "Kernels": ["kernel", "recording", "host", "tuner", "loading"],
    "Loops and scalars": ["loops", "scalar", "dtypes"],
    "Creation": ["creation"],
    "Views and writes": ["views", "reshape"],
    "Layout": ["layout"],
    "Elementwise": ["casts", "elementwise"],
    "Reductions and sorting": ["reduction"],
    "Matrix products": ["matmul"],
    "Indexed": ["indexed"],
    "Quantised": ["quantized", "microscaling"],
    "Experimental": ["experimental"],
    "Tile shapes and options": ["settings", "scoped_options"],
    "[Debugging](debugging.md)": ["verification"],
}
INTRODUCTION = """\
# Tensor API

Generated from the code by `python docs/generate_api.py`. [Writing kernels](writing-kernels.md) explains how the
pieces fit, and [numerics](numerics.md) says how each op is computed in each dtype.

Names are in `pypto`. A function whose first argument is a tensor is also a method, and the names shown as `x.name` are
methods only. Two tensors must have one dtype, and broadcast as in NumPy. A Python scalar takes the tensor's dtype.
Float functions of integers give FP32. `precision_type` and `algo` are accepted and change nothing.
"""


def functions():
    found = {name: value for name, value in vars(pypto).items() if inspect.isfunction(value)}
    found |= {f"experimental.{name}": getattr(pypto.experimental, name) for name in pypto.experimental.__all__}
    found |= {f"x.{name}": value for name, value in OPERATIONS.items() if value not in found.values()}
    found |= {f"frontend.{name}": getattr(pypto.frontend, name) for name in ("dynamic", "function")}
    found["options"] = pypto.options
    return {name: value for name, value in found.items() if not name.rpartition(".")[2].startswith("_")}


def page():
    lines = [INTRODUCTION]
    for title, modules in SECTIONS.items():
        lines += [f"## {title}\n", "| Call | Gives |", "|---|---|"]
        for name, function in sorted(functions().items()):
            if function.__module__.rpartition(".")[2] in modules:
                signature = plain_signature(function)
                if name.startswith("x."):
                    signature = signature.replace("(input, ", "(")
                lines.append(f"| `{name}{signature}` | {inspect.getdoc(function).splitlines()[0]} |")
        lines.append("")
    refused = [dtype for dtype in pypto.DataType if dtype not in ELEMENTS and dtype != pypto.DT_BOTTOM]
    lines += ["## Dtypes\n", f"Supported: {names(ELEMENTS)}. No target computes with `DT_DOUBLE`.\n"]
    lines += ["The [FP8 types](microscaling.md) need the `a5` target. `DT_FP8` is `DT_FP8E4M3`.\n"]
    lines += [f"Named, but refused in a kernel: {names(refused)}.\n"]
    lines += ["## Enums\n", "| Enum | Members |", "|---|---|"]
    for name, kind in sorted(vars(pypto).items()):
        if isinstance(kind, EnumType) and kind is not pypto.DataType:
            lines.append(f"| `{name}` | {names(kind)} |")
    return "\n".join(lines) + "\n"


def names(members):
    return ", ".join(f"`{member.name}`" for member in members)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
