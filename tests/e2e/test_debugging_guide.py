"""The outputs in the debugging guide are real. `python tests/e2e/test_debugging_guide.py` writes them afresh."""

import io
import os
import re
import runpy
import shlex
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

from pypto.tools.cli import main

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "debugging.md"
MARK = "print('\\f')"


def refreshed(page, folder):
    def command_output(block):
        with chdir(ROOT / "examples" / "debugging"), redirect_stdout(io.StringIO()) as out:
            main(shlex.split(block[1])[2:])
        return f"```console\n{block[1]}\n{out.getvalue()}```"

    blocks = re.findall(r"(?ms)^```(python|text)\n(.*?)^```", page)
    script = Path(folder, "guide.py")
    script.write_text("".join(code if kind == "python" else f"{MARK}\n" for kind, code in blocks), encoding="utf-8")
    with chdir(folder), redirect_stdout(io.StringIO()) as out:
        runpy.run_path(str(script))
    outputs = iter(out.getvalue().replace(f"{folder}{os.sep}", "").split("\f\n"))
    page = re.sub(r"(?ms)^```text\n.*?^```", lambda block: f"```text\n{next(outputs)}```", page)
    return re.sub(r"(?ms)^```console\n([^\n]*)\n.*?^```", command_output, page)


def without_last_digits(text):
    """They, and which element is the worst, depend on the order of sums."""
    return re.sub(r"-?\d+\.\d+(e[-+]\d+)?|\[\d+, \d+\](?= is)", "N", text)


def test_the_outputs_are_those_of_today(tmp_path):
    page = PAGE.read_text(encoding="utf-8")
    assert without_last_digits(refreshed(page, tmp_path)) == without_last_digits(page)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8"), scratch), encoding="utf-8")
