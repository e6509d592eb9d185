"""Reading and writing assembly."""

import random as chance
import re
from pathlib import Path

import numpy as np
import pytest
from program_api import add, random, run

import pypto
from pypto import DmaOp, Program
from pypto.assembly import is_assembly, parse_assembly, print_assembly, translate
from pypto.assembly.opcodes import OPCODES
from pypto.driver.diagnostics import verify
from pypto.tools import cli, opt

FIRST_FORMAT = Path(__file__).with_name("version_1.pto")
SAMPLES = sorted(Path(__file__).parent.glob("version_*.pto"))
DOUBLING = """\
# 每个元素乘以二
.DEF_TILE 输入 shape=(2,8) dtype=f32 buffer=UB
DMA_LOAD dst=输入 src=x offset=0 size=64
VMULS dst=输入 src=输入 scalar=2
DMA_STORE dst=结果 src=输入 size=64
"""


def test_the_first_format_keeps_its_meaning():
    kernel = pypto.load(FIRST_FORMAT)
    assert (kernel.target.vec_bytes, kernel.target.gm_rate) == (65536, None)
    a, b, product, copy = random(8, 32), random(8, 32, seed=1), random(8, 8), random(8, 32, seed=2)
    run(kernel, {"x": a, 0x10000000: b}, {"y": product, 0x20000000: copy})
    np.testing.assert_array_equal(product, 2 * a @ b.T)
    np.testing.assert_array_equal(copy, a)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_every_op_prints_as_it_was_read(path):
    lines = path.read_text().splitlines()
    listing = parse_assembly("\n".join(lines))
    verify(translate(listing))
    assert print_assembly(listing).splitlines()[1:] == lines[2:]


def test_every_mnemonic_is_in_a_saved_sample():
    """A sample is never edited: a new mnemonic goes into a new one."""
    assert {op.type for path in SAMPLES for op in parse_assembly(path.read_text()).ops()} == set(OPCODES)


@pytest.mark.parametrize(
    "data",
    [
        DOUBLING.replace("\n", "\r\n").encode("utf-8-sig"),
        DOUBLING.encode("gbk"),
        DOUBLING.encode("utf-16"),
        DOUBLING.replace(" ", "\t").replace("\n", " // 注释\n\n  ").encode(),
        DOUBLING.replace(" ", "\u3000").replace("=", " = ").replace("(2,8)", "[ 2, 8, ]").encode(),
        DOUBLING.lower().replace("f32", "Float32").replace(" s", ", s").replace("64", "0x40 ; bytes").strip().encode(),
    ],
    ids=["bom-crlf", "gbk", "utf-16", "tabs-comments", "spaces", "case-commas"],
)
def test_files_as_people_save_them(tmp_path, data):
    (path := tmp_path / "a b.txt").write_bytes(data)
    run(pypto.load(path), {"x": (x := random(16))}, {"结果": (y := np.zeros_like(x))})
    np.testing.assert_array_equal(y, 2 * x)


@pytest.mark.parametrize(
    "old,new,place,message",
    [
        ("VMULS", "VMULSS", "4:1", "no op or directive 'VMULSS'; did you mean VMULS"),
        (".DEF_TILE", "DEF_TILE", "2:1", "did you mean .DEF_TILE"),
        ("scalar=2", "scaler=2", "4:21", "no parameter 'scaler'.*did you mean scalar"),
        ("scalar=2", "scalar=two", "4:28", "needs a number"),
        ("scalar=2", "scalar=2,5", "4:30", "expected key=value"),
        ("scalar=2", "scalar\uff1d2", "4:21", "full-width"),
        (" scalar=2", "", "4:1", "VMULS needs scalar"),
        ("src=x", "src=", "3:17", "'src' has no value"),
        ("src=x", 'src="x', "3:21", '" has no partner'),
        ("src=x", "src=x src=y", "3:23", "given twice"),
        ("src=x", "src=0x100", "3:21", "name of a buffer"),
        ("VMULS dst=输入", "VMULS dst=输出", "4:11", "no .DEF_TILE above declares '输出'"),
        ("offset=0", "offset=" + "9" * 5000, "3:30", "whole number of bytes"),
        ("(2,8)", "(2,8", "2:20", r"\( has no partner"),
        ("(2,8)", "(2,-8)", "2:20", "positive integers"),
        ("(2,8)", "(2,,8)", "2:20", "positive integers"),
        ("(2,8)", "(2,4)", "3:1", "moves 64 bytes"),
        ("dtype=f32", "dtype=f33", "2:32", "not 'f33'"),
        ("dtype=f32", "", "2:1", "needs a dtype"),
        (".DEF_TILE 输入", ".DEF_TILE", "2:1", "followed by the tile's name"),
        ("VMULS", ".DEF_TILE 输入 shape=4 dtype=i8\nVMULS", "4:11", "already declared, at line 2"),
        ("VMULS", ".RELEASE_TILE 输入\nVMULS", "5:1", "was released at .*:4:1"),
        ("# 每个元素乘以二", ".VERSION 2", "1:10", "up to version 1"),
        ("# 每个元素乘以二", ".TARGET a9", "1:9", "unknown target 'a9'"),
        ("# 每个元素乘以二", ".TARGET a5 self=1", "1:12", "no field 'self'"),
    ],
    ids=lambda value: re.sub(r"[^\w]+", "_", value, flags=re.ASCII)[:16],
)
def test_mistakes_are_reported_at_their_line_and_column(tmp_path, capsys, old, new, place, message):
    (path := tmp_path / "bad.pto").write_text(DOUBLING.replace(old, new), encoding="utf-8")
    assert opt.main([str(path)]) == 1
    assert re.search(rf"(?s)bad\.pto:{place}: .*{message}", capsys.readouterr().err)


def test_damaged_text_gives_a_program_or_a_located_error():
    rng, lines = chance.Random(0), FIRST_FORMAT.read_text().splitlines()
    declarations = [line for line in lines if line.startswith(".DEF")]
    words = [*re.findall(r"[^\s=]+", "\n".join(lines)), *"()\"'=,\\", "-1", "1e999", "nan", "()", '""', "\x00"]
    for _ in range(300):
        pieces = re.split(r"([\s=])", rng.choice(lines[1:]))
        pieces[rng.randrange(len(pieces))] = rng.choice(words)
        try:
            verify(translate(parse_assembly("\n".join([*declarations, "".join(pieces)]))))
        except pypto.CompileError as error:
            assert error.location.line == len(declarations) + 1


@pytest.mark.parametrize("name", ["two words", "inf", "0x10", 'x"; */ exit(1); //\nBARRIER', "a\u2028b", "a#b", "int"])
def test_any_name_survives_printing_and_stays_out_of_code(name):
    program = Program()
    first, second = (program.new_tile(8, name=name) for _ in range(2))
    add(program, DmaOp.load(first, name), DmaOp.copy(second, first), DmaOp.store("y", second))
    again = Program.from_asm(text := program.compile())
    assert again.compile() == text
    assert [tile.name for tile in again.get_tiles()] == [name, f"{name}_2"]
    run(kernel := again.compile_to_kernel(), {name: (x := random(8))}, {"y": (y := np.zeros_like(x))})
    np.testing.assert_array_equal(y, x)
    assert "exit(1)" not in kernel.emit("cpp") and "BARRIER" not in kernel.emit("cpp")


def test_the_target_is_saved_and_can_be_overridden():
    target = pypto.Target.get("ascend910").replace(name="my chip", clock_mhz=1e3)
    program = Program(target)
    program.new_tile(200_000)
    assert Program.from_asm(program.compile()).target == target
    with pytest.raises(pypto.CapacityError):
        Program.from_asm(program.compile(), target="a2a3").compile()


def test_assembly_is_told_from_ir_by_its_content():
    for text in (DOUBLING, Program().compile(), "; note\n\nBARRIER", "oops\n.def_tile A"):
        assert is_assembly(text)
    for text in ("", "// .DEF_TILE A\nmodule {}", '#loc = loc("BARRIER":1:1)\nfunc.func @f()', "!T = f32\n", "%0 = x"):
        assert not is_assembly(text)


def test_the_command_checks_assembly_as_written_and_runs_it_repaired(tmp_path, capsys):
    (path := tmp_path / "double.pto").write_text(DOUBLING, encoding="utf-8")
    assert cli.main(["check", str(path)]) == 1
    assert "double.pto:4:1: race on bytes 0:64 of tile '输入'" in capsys.readouterr().err
    np.save(tmp_path / "x.npy", x := random(16))
    assert cli.main(["run", str(path), str(tmp_path / "x.npy"), "-o", str(tmp_path)]) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "结果.npy"), 2 * x)
