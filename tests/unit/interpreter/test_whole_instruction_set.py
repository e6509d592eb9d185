"""Named to run after the other tests of the simulator, whose kernels it looks back on."""

from pathlib import Path

import pytest
from tile_kernels import SIMULATED

from pypto.dialects import pto


def test_every_instruction_has_been_simulated(request):
    earlier = {item.path for item in request.session.items[: request.session.items.index(request.node) + 1]}
    if not earlier >= set(Path(__file__).parent.glob("test_*.py")):
        pytest.skip("needs all the tests of this folder to run first, in this process")
    assert {op.name for op in pto.PTO.operations if issubclass(op, pto.Instruction)} - SIMULATED == set()
