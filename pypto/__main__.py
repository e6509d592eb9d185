"""`python -m pypto script.py [arguments]` runs a script that was written for an NPU, with the CPU in its place."""

from __future__ import annotations

import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence

_USAGE = "usage: python -m pypto SCRIPT [ARGUMENTS...]"


def main(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(f"{_USAGE}\n\nRuns SCRIPT with `torch_npu` and the devices 'npu:N' mapped to the CPU.")
        return 0 if arguments else 2
    script = arguments[0]
    if not os.path.isfile(script):
        print(f"{_USAGE}\nerror: there is no file {script!r}", file=sys.stderr)
        return 2
    os.environ.setdefault("TILE_FWK_DEVICE_ID", "0")
    os.environ.setdefault("PYPTO_LENIENT", "1")
    if importlib.util.find_spec("torch") is not None:
        from pypto.frontend import npu_on_cpu

        npu_on_cpu.install()
    sys.argv = list(arguments)
    sys.path.insert(0, os.path.dirname(os.path.abspath(script)))
    runpy.run_path(script, run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
