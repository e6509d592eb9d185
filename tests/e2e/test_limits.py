"""Past a stated limit there is a located refusal that names it, and no file can make the loader run code."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from jit_support import ANY, F32, ints, randn

import pypto
from pypto import limits
from pypto.tools.cli import main

ROOT = Path(__file__).parents[2]
DOUBLE = ROOT / "tests/programs/double.pto"
ENGINES = pytest.mark.parametrize("engine", ["interpreter", "fast"])


def function(body, attribute="0"):
    return f"func.func @f(%n: index, %c: i1) attributes {{a = {attribute}}} {{\n{body}\nreturn\n}}\n"


def nested(depth):
    return function("scf.if %c {\n" * depth + "%m = arith.addi %n, %n : index\n" + "}\n" * depth)


def doubling_calls(depth):
    calls = ("" if level == 0 else f"func.call @g{level - 1}() : () -> ()\n" * 2 for level in range(depth))
    return "".join(f"func.func @g{level}() {{\n{body}return\n}}\n" for level, body in enumerate(calls))


def refused(message):
    return pytest.raises(pypto.LimitError, match=rf"(?s):\d+(:\d+)?: .*{message}")


def test_the_docs_state_every_limit():
    page = (ROOT / "docs/limits.md").read_text()
    for limit in (value for value in vars(limits).values() if isinstance(value, limits.Limit)):
        figure, unit = re.search(rf"\| ([\d,]+)( [MG]iB)? \| `{limit.variable}`", page).groups("")
        assert int(figure.replace(",", "")) << {"": 0, " MiB": 20, " GiB": 30}[unit] == limit.default


TEXTS = {
    "regions": (lambda: nested(65), "64 levels of nesting.*PYPTO_MAX_NESTING"),
    "attributes": (lambda: function("", "[" * 5000 + "]" * 5000), "64 levels of nesting"),
    "ops": (lambda: function("%m = arith.addi %n, %n : index\n" * 200_000), "200,000 ops"),
    "assembly": (lambda: "VADD dst=a src1=a src2=a\n" * 200_001, "200,000 ops"),
    "calls": (lambda: doubling_calls(40), "with its calls inlined, @g16 exceeds the limit of 200,000 ops"),
    "splat": (lambda: function("", "dense<0> : tensor<30000x10000xi32>"), "67,108,864 bytes"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_past_a_limit(name):
    make, message = TEXTS[name]
    with refused(message):
        pypto.compile(make())


def test_text_at_a_limit_and_under_a_changed_one(monkeypatch):
    assert pypto.compile(nested(64))(1, 1) is None
    monkeypatch.setenv("PYPTO_MAX_OPS", "3")
    with refused("limit of 3 ops"):
        pypto.compile(nested(2).replace("\n", " "))
    monkeypatch.setenv("PYPTO_MAX_OPS", "many")
    with pytest.raises(ValueError, match="PYPTO_MAX_OPS must be a whole number"):
        pypto.compile(nested(2))


@pytest.mark.parametrize(
    "text,message",
    [
        (function("", "1 : i8000000000"), "at most 128 bits"),
        ("VADD a=" + "1" * 300_000 + "x", "no parameter 'a'"),
        ("\r" * 300_000 + "x", "300001:1: there is no op x"),
        (".TARGET a2a3 event_ids=1000000000", "event_ids exceeds the limit of 4,096"),
    ],
    ids=["width", "digits", "returns", "target"],
)
def test_small_texts_that_would_take_minutes(text, message):
    with pytest.raises(pypto.CompileError, match=message):
        pypto.compile(text)


def test_a_long_file(monkeypatch):
    monkeypatch.setenv("PYPTO_MAX_FILE_BYTES", "100")
    with pytest.raises(pypto.LimitError, match=r"double\.pto exceeds the limit of 100 bytes in a file"):
        pypto.load(DOUBLE)


@ENGINES
def test_while_trips(engine, monkeypatch):
    monkeypatch.setenv("PYPTO_MAX_WHILE_TRIPS", "50")
    countdown = """%zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %end = scf.while (%i = %n) : (index) -> index {
      %more = arith.cmpi sgt, %i, %zero : index
      scf.condition(%more) %i : index
    } do {
    ^body(%j: index):
      pto.barrier <PIPE_ALL>
      %next = arith.subi %j, %one : index
      scf.yield %next : index
    }"""
    kernel = pypto.compile(function(countdown), engine=engine)
    for use in (kernel, kernel.profile):
        use(50, 1)
        with refused("50 trips of a while loop"):
            use(51, 1)


def endless(x, i):
    while True:
        x = x + 1.0


def recursive(x, i):
    return recursive(x, i)


def branching(x, i, depth=70):
    if depth and i[0] > depth:
        branching(x, i, depth - 1)
    return x


def squaring(x, i):
    offset = i[0]
    for _ in range(50):
        offset = offset * offset
    return pypto.view(x, [1], [offset])


@pytest.mark.parametrize(
    "body,message",
    [
        (endless, "2,000 ops in a traced kernel.*pypto.loop is not"),
        (recursive, "nested too deeply for Python's limit"),
        (branching, "64 levels of nesting"),
        (squaring, "degree 64"),
    ],
)
def test_a_kernel_past_a_limit(body, message, monkeypatch):
    monkeypatch.setenv("PYPTO_MAX_TRACED_OPS", "2000")

    def kernel(x: ANY, i: ANY) -> ANY:
        return body(x, i)

    with refused(message) as caught:
        pypto.compile(kernel, randn(8), ints(1))
    assert caught.value.location.file == __file__


@ENGINES
@pytest.mark.parametrize("rows,message", [(3 << 10, "bytes in a tensor"), (1 << 20, "bytes of workspace")])
def test_memory_past_a_limit(engine, rows, message):
    def kernel(x: ANY) -> ANY:
        return pypto.full([rows, 1 << 20], 1.0, F32)

    with refused(message):
        pypto.compile(kernel, randn(8), engine=engine)(randn(8))


CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
from pypto.tools.cli import main
for program in sys.argv[1:]:
    assert main(["run", program]) == 1
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_under_a_memory_cap(tmp_path):
    (tmp_path / "tensor.py").write_text(
        "import pypto\n@pypto.jit\ndef k() -> pypto.Tensor():\n    return pypto.zeros([5 << 8, 1 << 20])"
    )
    (tmp_path / "tile").write_text(
        f".TARGET a2a3 vec_bytes={1 << 33}\n.DEF_TILE a shape=(8,8) dtype=f32\nVADD dst=a src1=a src2=a"
    )
    programs = [tmp_path / "tensor.py", tmp_path / "tile", "/dev/zero"]
    ended = subprocess.run([sys.executable, "-c", CAPPED, *programs], capture_output=True, text=True, timeout=120)
    assert ended.returncode == 0, ended.stderr
    assert re.search(r"(?s)py:4: .*not fit in memory.*tile:.*memory that the process.*bytes in a file", ended.stderr)


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_loading_runs_no_code(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.array([Trap()]), allow_pickle=True)
    assert main(["run", str(DOUBLE), "x.npy"]) == 1
    assert "is not a .npy file of numbers" in capsys.readouterr().err

    code = "open('sprung','w')"
    Path("script.py").write_text(code)
    with pytest.raises(pypto.CompileError):
        pypto.load("script.py")

    # The fast engine and the cycle model generate Python, which no name may reach.
    name = rf"\"'+{code}+'\"+{code}\n{code}#"
    text = DOUBLE.read_text().replace("@double", f'@"{name}"').replace("!window)\n", f'!window) loc("{name}":1:1)\n')
    kernel, x, y = pypto.compile(text, engine="fast"), randn(300), randn(300)
    kernel(x, y, 300)
    assert kernel.profile(x, y, 300).gm_bytes == 2400 and np.array_equal(y, 2 * x)
    assert not Path("sprung").exists()
