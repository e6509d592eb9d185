"""The model examples against NumPy, at small and ragged sizes."""

import dataclasses
import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pypto

EXAMPLES = Path(__file__).parents[2] / "examples" / "models"

OTHER_SIZES = {
    "mla_prologue": {"batch": 5, "pages": 1},
    "sparse_attention": {"lengths": (33, 160)},
    "moe": {"tokens": 1},
    "gated_delta_rule": {"lengths": (5, 64)},
    "lstm": {"batch": 2, "steps": 1},
}
"""Each changes only dynamic axes."""


@pytest.fixture(autouse=True)
def importable_examples(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


@pytest.mark.parametrize("name", OTHER_SIZES)
def test_one_compilation_matches_numpy_at_two_sizes(name):
    model = importlib.import_module(name).MODEL
    compiled = pypto.compile(model.kernel, *vars(model.make_tensors(model.small)).values(), model.small)
    for config in (model.small, dataclasses.replace(model.small, **OTHER_SIZES[name])):
        tensors = model.make_tensors(config)
        compiled(*vars(tensors).values(), model.small)
        wrong = {each.name: each.error for each in model.compare(tensors, config) if not each.passed}
        assert not wrong


def test_comparison_fails_for_an_unwritten_or_a_wrong_cell():
    comparison = importlib.import_module("harness").Comparison
    verdicts = [comparison("x", np.array([2.0, cell]), np.array([2.0, 1.0]), 0.1).passed for cell in (1.1, 1.3, np.nan)]
    assert verdicts == [True, False, False]


def test_example_runs_as_a_script(tmp_path):
    run = subprocess.run([sys.executable, EXAMPLES / "lstm.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert [line.split()[0] for line in run.stdout.splitlines() if line.endswith("ok")] == ["out", "last_memory"]
