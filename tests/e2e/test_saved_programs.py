"""IR that an earlier release saved keeps its meaning. So do assembly (test_text.py) and records (test_autotune.py)."""

from pathlib import Path

import numpy as np
import pytest
from jit_support import blank, close, ints, randn
from lowering_cases import softmax_of

import pypto
from pypto.dialects.pto import PTO
from pypto.dialects.pypto import PYPTO
from pypto.driver.parsing import parse_module

SAVED = Path(__file__).parents[1] / "programs" / "saved"


@pytest.fixture(params=[("tensor", "interpreter"), ("lowered", "interpreter"), ("lowered", "fast")], ids="-".join)
def load(request):
    """Lowered code must run with just the sync that it was saved with."""
    level, engine = request.param
    return lambda name: pypto.load(SAVED / f"{name}_{level}.mlir", auto_sync=level == "tensor", engine=engine)


def test_a_pipeline_of_cube_and_vector_cores(load):
    q, k, v = (randn(rows, 32, dtype=np.float16, seed=seed) / 4 for seed, rows in enumerate((64, 160, 160)))
    (kernel := load("attention"))(q, k, v, out := blank(64, 32))
    close(out, softmax_of(q.astype(float) @ k.T, -1) @ v, 1e-3)
    assert (kernel.target.name, kernel.target.cube_cores) == ("a2a3", 2)


def test_a_dynamic_axis_a_branch_and_results(load):
    x, picks = randn(37, 16), ints(3, 36, 0, 7, 7, 20, 1, 2)
    joined, largest = load("rows")(x, picks, out := blank(37, 16))
    close(out, np.where(x > 0, softmax_of(x, -1), 2 * x))
    close(joined, np.concatenate([x[picks].T, x[picks].cumsum(1).reshape(16, 8)]))
    close(largest, -np.sort(-x[picks])[:, :2], 0)


def test_every_op_has_a_sample_that_still_opens():
    """For a new op or a new syntax, add a sample. Never edit one."""
    texts = (text for path in SAVED.rglob("*.mlir") for text in path.read_text().split("// -----"))
    sampled = {op.name for text in texts for op in parse_module(text).walk()}
    assert {op.name for op in (*PTO.operations, *PYPTO.operations)} <= sampled


def vocabulary():
    """Each op with its properties, and each attribute with its keywords."""
    for dialect in (PTO, PYPTO):
        for op in dialect.operations:
            definition = op.get_irdl_definition()
            yield op.name, [*definition.properties, *definition.attributes]
        for attribute in dialect.attributes:
            yield f"#{attribute.name}", [*map(str, getattr(attribute, "KEYWORDS", getattr(attribute, "enum_type", ())))]


def test_no_property_or_keyword_has_gone():
    """Add new words to the file. Never take one out."""
    saved = map(str.split, (SAVED / "syntax/vocabulary.txt").read_text().splitlines())
    assert {(name, word) for name, *words in saved for word in words} == {
        (name, word) for name, words in vocabulary() for word in words
    }
