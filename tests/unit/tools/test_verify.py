"""`pypto verify` ends with one conclusion, and its exit status says whose fault it is."""

import json
import re
import shlex
from html.parser import HTMLParser
from pathlib import Path

import pytest

from pypto.dialects import pto
from pypto.lowering.pipeline import PASSES
from pypto.tools.cli import main

ROOT = Path(__file__).parents[3]
SCRIPT = """\
import numpy as np
import pypto

Half = pypto.Tensor((4, 16), pypto.DT_FP16)
print("imported")

@pypto.frontend.jit
def soft(x: Half, out: Half, scale=1.0):
    grown = pypto.exp(x * scale)  # </pre><script>alert("&")</script>
    out[:] = pypto.log(grown + 1.0)

@pypto.frontend.jit
def unwritten(x: Half) -> Half:
    total = pypto.tensor([4, 16], pypto.DT_FP16)
    return total + x

def by_name(scale, x):
    return np.logaddexp(x.astype(float) * scale, 0)

def in_order(a):
    return by_name(1, a)

def in_place(x, out):
    out[:] = by_name(1, x)

def with_intermediates(x):
    return {"grown": np.exp2(x.astype(float)), "out": by_name(1, x)}

def too_many(x):
    return x, x

def raising(x):
    return x.nothing

@pypto.frontend.jit
def rebinding(x: Half, out: Half):
    out = x + 1.0

@pypto.frontend.jit
def forgetful(x: Half, out: Half, doubled: Half):
    out[:] = x
    doubled = x * 2.0

def both(a):
    return a, a * 2

def both_in_place(x, out, doubled):
    out[:], doubled[:] = both(x)

def both_by_name(x):
    return {"out": x, "doubled": x * 2}

def only_intermediates(x):
    return {"grown": np.exp(x.astype(float))}

@pypto.frontend.jit
def short(x: Half, out: Half):
    out[:3, :] = x[:3, :]

@pypto.frontend.jit
def updating(x: Half):
    x[:3, :] = x[:3, :] + 1.0

def overflowing(x):
    return np.log(np.exp(x * np.float16(1000)) + 1)
"""


@pytest.fixture
def verify(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("k.py").write_text(SCRIPT)

    def run(command):
        status = main(["verify", *shlex.split(command)])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("command", "status", "conclusion"),
    [
        ("k.py:soft", 0, "no fault found. Without"),
        ("k.py:soft --golden k.py:by_name scale=2.0 --no-fusion --no-reuse --barriers-only", 0, "the kernel is right"),
        ("k.py:soft --golden k.py:in_order", 0, "the kernel is right"),
        ("k.py:soft --golden k.py:in_place --standard mixed", 0, "the kernel is right"),
        ("k.py:soft --golden k.py:in_order --atol 1e-7", 1, "the kernel is at fault at k.py:"),
        ("k.py:soft --golden k.py:in_order scale=2.0", 1, "at k.py:10: 'out' differs from its golden"),
        ("k.py:soft --golden k.py:with_intermediates", 1, "at k.py:9: 'grown' differs from its golden"),
        ("k.py:soft scale=20.0", 1, "at k.py:9: overflow in pypto.exp"),
        ("k.py:soft --strict", 1, "at k.py:9: soft is not portable"),
        ("k.py:soft --golden k.py:only_intermediates", 0, "the golden has no values for 'out'"),
        ("k.py:soft --golden k.py:overflowing scale=1000.0", 0, "NaN or infinite in both"),
        ("k.py:rebinding --golden k.py:in_order", 1, "rebinding writes none of its arguments"),
        ("k.py:forgetful --golden k.py:both", 1, "'doubled' differs from its golden"),
        ("k.py:forgetful --golden k.py:both_in_place", 1, "'doubled' differs from its golden"),
        ("k.py:forgetful --golden k.py:both_by_name", 1, "'doubled' differs from its golden"),
        ("k.py:short", 0, "no fault found, but the kernel never writes 16 elements of 'out'"),
        ("k.py:updating", 0, "no fault found. Without"),
        ("k.py:unwritten", 1, "at k.py:15: data that nothing wrote"),
        (f"{shlex.quote(str(ROOT / 'tests' / 'programs' / 'double.pto'))}", 0, "no fault found"),
    ],
)
@pytest.mark.filterwarnings("default::pypto.PyptoWarning", "ignore:overflow encountered")
def test_conclusions(verify, command, status, conclusion):
    found, out, _ = verify(command)
    assert found == status and conclusion in out.splitlines()[-1] and out.count("Conclusion:") == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("missing.py:soft", "no such file"),
        ("missing.mlir", "cannot read"),
        ("k.py:soft x=3x3", "must have the shape"),
        ("k.py:soft --no-auto-sync", "is for IR and tile assembly"),
        ("k.py:soft --block-dim 2", "is for a bare device function"),
        ("k.py:soft --golden k.py", "FILE.py:FUNCTION"),
        ("k.py:soft --golden k.py:soft", "no plain function named soft"),
        ("k.py:soft --golden k.py:too_many", "returns 2 arrays"),
        ("k.py:soft --golden k.py:raising", "k.py:33: AttributeError"),
    ],
)
def test_a_mistake_in_the_command_is_not_a_verdict(verify, command, message):
    status, out, err = verify(command)
    assert status == 2 and message in err and "Conclusion" not in out


@pytest.mark.filterwarnings("default::pypto.PyptoWarning")
def test_a_race_in_tile_assembly_is_a_fault(verify):
    Path("racy.asm").write_text(
        ".DEF_TILE A shape=(64,) dtype=f32 buffer=UB\n"
        "DMA_LOAD dst=A src_addr=0x1000 size=256\n"
        "DMA_STORE src=A dst_addr=0x2000 size=256\n"
    )
    status, out, _ = verify("racy.asm --no-auto-sync")
    assert status == 1 and "at fault at racy.asm:3:1: race" in out
    assert verify("racy.asm")[0] == 0


def test_a_warning_has_its_line(verify):
    assert "k.py:37: warning: this rebinds the name 'out'" in verify("k.py:rebinding")[2]


def test_a_broken_pass_is_the_compilers_fault(verify, monkeypatch):
    apply = PASSES["pto-insert-sync"].apply

    def broken(self, ctx, module):
        apply(self, ctx, module)
        next(op for op in module.walk() if isinstance(op, pto.WaitFlagOp)).detach()

    monkeypatch.setattr(PASSES["pto-insert-sync"], "apply", broken)
    status, out, _ = verify("k.py:soft scale=0.25 --json")
    assert status == 3 and json.loads(out)["passes"]["culprit"] == "pto-insert-sync"


def test_json_is_all_of_the_output_and_is_strictly_json(verify):
    status, out, err = verify("k.py:soft scale=20.0 --json")
    record = json.loads(out, parse_constant=pytest.fail)
    assert (status, record["version"], record["at_fault"], err) == (1, 1, "kernel", "imported\n")
    assert (record["finding"]["line"], record["finding"]["cause"]) == (9, "overflow")
    assert record["comparisons"]["out"]["worst"][0]["actual"] == "inf"


def test_the_page_maps_the_errors_and_keeps_source_as_text(verify):
    _, out, _ = verify("k.py:soft scale=20.0 --html page.html")
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        text.append,
    )
    parser.feed(Path("page.html").read_text(encoding="utf-8"))
    assert "script" not in dict(tags) and '</pre><script>alert("&")</script>' in "".join(text)
    darkest = sum(int(rect["width"]) for tag, rect in tags if tag == "rect" and rect["fill"] == "#3b0f45")
    assert darkest == 24 * int(re.search(r"(\d+) of 64 elements are not finite", out)[1])


def test_a_golden_in_torch_gets_torch_tensors(verify):
    pytest.importorskip("torch")
    Path("g.py").write_text("import torch\n\ndef golden(x):\n    return torch.nn.functional.softplus(x.float())\n")
    assert verify("k.py:soft --golden g.py:golden")[0] == 0
