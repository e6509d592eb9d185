"""Runs the lit tree, so that pytest alone runs every test."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent
FILES = sorted(str(path.relative_to(ROOT)) for suffix in ("*.mlir", "*.pto") for path in ROOT.rglob(suffix))


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    """One run of lit over the selected files, which it spreads over the cores."""
    selected = [item.callspec.params["file"] for item in request.session.items if item.path == Path(__file__)]
    output = tmp_path_factory.mktemp("lit")
    report = output / "report.json"
    lit = [sys.executable, "-c", "from lit.main import main; main()", f"-Doutput={output}", "-o", report]
    run = subprocess.run([*lit, *selected], cwd=ROOT, capture_output=True, text=True)
    assert report.exists(), run.stdout + run.stderr
    return {test["name"].partition(" :: ")[2]: test for test in json.loads(report.read_text())["tests"]}


@pytest.mark.xdist_group("lit")
@pytest.mark.parametrize("file", FILES)
def test_file(file, outcomes):
    outcome = outcomes[Path(file).as_posix()]
    if outcome["code"] != "PASS":
        pytest.fail(outcome["output"], pytrace=False)
