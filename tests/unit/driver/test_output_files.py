"""An output is written whole or not at all."""

import errno
import os
import re
import stat
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import pypto
from pypto.driver.files import write_whole
from pypto.tools import cli, opt
from pypto.tools.reporting import exit_status

DOUBLE = str(Path(__file__).parents[2] / "programs/double.pto")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs permissions and links")


def fail_with(error, monkeypatch):
    def fsync(descriptor):
        raise error

    monkeypatch.setattr(os, "fsync", fsync)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        (cli, ["run", DOUBLE, "-o", "out"]),
        (cli, ["emit", DOUBLE, "-o", "out"]),
        (cli, ["profile", DOUBLE, "--html", "out"]),
        (cli, ["profile", DOUBLE, "--trace", "out"]),
        (cli, ["verify", DOUBLE, "--html", "out"]),
        (cli, ["verify", DOUBLE, "--dump", "out"]),
        (opt, [DOUBLE, "-o", "out"]),
    ],
)
def test_a_full_disk_leaves_what_was_there(tool, arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert tool.main(arguments) == 0 and contents(tmp_path)
    for path in contents(tmp_path):
        path.write_text("earlier")
    before = contents(tmp_path)
    fail_with(OSError(errno.ENOSPC, "No space left on device"), monkeypatch)
    assert tool.main(arguments) != 0
    assert re.search("cannot write out.*: No space left", capsys.readouterr().err)
    assert contents(tmp_path) == before


def test_ctrl_c_leaves_no_file(tmp_path, monkeypatch):
    fail_with(KeyboardInterrupt(), monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        write_whole(tmp_path / "out", b"new")
    assert not contents(tmp_path)


@posix_only
def test_a_link_and_its_file_keep_their_nature(tmp_path):
    (file := tmp_path / "file").touch(0o640)
    (link := tmp_path / "link").symlink_to(file)
    mode = stat.S_IMODE(file.stat().st_mode)
    write_whole(link, b"new")
    assert link.is_symlink() and file.read_bytes() == b"new" and stat.S_IMODE(file.stat().st_mode) == mode


@posix_only
@pytest.mark.parametrize("name", ["loop", "folder/", "read_only"])
def test_what_may_not_be_written_is_not_replaced(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("loop").symlink_to("loop")
    Path("read_only").touch(0o444)
    # The superuser may write to anything.
    monkeypatch.setattr(os, "access", lambda path, _: os.stat(path).st_mode & stat.S_IWUSR)
    with pytest.raises(pypto.PyptoError, match=f"cannot write {name}"):
        write_whole(name, b"new")
    assert contents(tmp_path) == {tmp_path / "read_only": b""}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
@pytest.mark.parametrize("command", ["emit", "check"])
def test_standard_output_on_a_full_disk(command, capsys):
    with open("/dev/full", "w") as full, redirect_stdout(full):
        assert cli.main([command, DOUBLE]) == 1
    assert capsys.readouterr().err.endswith("cannot write the output: No space left on device\n")


def test_running_out_of_memory_outside_a_run(monkeypatch, capsys):
    fail_with(MemoryError(), monkeypatch)
    assert exit_status(lambda: os.fsync(1)) == 1
    assert "limit of the memory" in capsys.readouterr().err


def test_only_one_module_writes_files():
    """`driver/files.py` hands its bytes straight to a device or a pipe."""
    root = Path(pypto.__file__).parent
    writes = re.compile(r"""\.write_(text|bytes)\(|\bopen\([^)]*["'][wax]b?\+?["']|np\.save|\.tofile\(|mkstemp""")
    found = {path.relative_to(root).as_posix() for path in root.rglob("*.py") if writes.search(path.read_text("utf-8"))}
    assert found == {"saving.py", "driver/files.py"}
