"""docs/operators.md is up to date, and following it adds an operator."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGE = ROOT / "docs/operators.md"


def test_the_table_lists_todays_operators():
    script = runpy.run_path(str(ROOT / "docs/generate_operators.py"))
    assert PAGE.read_text(encoding="utf-8") == script["page"](), "run python docs/generate_operators.py"


def mirror(folder, copy):
    """A tree of links, to which files can be added."""
    copy.mkdir()
    for path in folder.iterdir():
        if path.is_dir() and path.name in ("ops", "cases", "e2e"):
            mirror(path, copy / path.name)
        else:
            (copy / path.name).symlink_to(path)


def test_two_files_add_an_operator_with_its_tests_and_benchmark(tmp_path):
    for folder in ("pypto", "tests", "benchmarks"):
        mirror(ROOT / folder, tmp_path / folder)
    (tmp_path / "pyproject.toml").symlink_to(ROOT / "pyproject.toml")
    files = re.findall(r"(?ms)^```py\w*\n# (\S+\.py)\n(.*?)^```", PAGE.read_text(encoding="utf-8"))
    assert len(files) == 2
    for name, text in files:
        (tmp_path / name).write_text(text, encoding="utf-8")

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "4 passed" in run("-m", "pytest", "tests/e2e/test_operators.py", "-k", "soft_cap")
    assert re.search(r"geometric mean of soft_cap \(1\) +\d+\.\d%", run("benchmarks/operators.py", "soft_cap"))
