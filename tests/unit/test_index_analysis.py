"""What `IndexAnalysis` costs on long programs."""

import numpy as np

import pypto
from pypto.dialects.pypto import ElementwiseOp
from pypto.lowering.analysis.index_analysis import IndexAnalysis


def test_extents_of_a_chain_take_one_step_for_each_op_even_from_its_end(monkeypatch):
    @pypto.jit
    def kernel(x: pypto.Tensor[[pypto.DYNAMIC], pypto.DT_FP32]):
        y = x
        for _ in range(50):
            y = pypto.exp(y)
        x[:] = y

    chain = [op for op in kernel.trace(np.zeros(3, np.float32)).walk() if isinstance(op, ElementwiseOp)]
    steps, step = [], ElementwiseOp.dynamic_extent
    monkeypatch.setattr(ElementwiseOp, "dynamic_extent", lambda op, axis: steps.append(op) or step(op, axis))
    analysis = IndexAnalysis()
    assert len({analysis.extents(op.results[0]) for op in reversed(chain)}) == 1
    assert len(steps) == len(chain) == 50
