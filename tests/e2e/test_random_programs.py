"""The quick run of `tensor_fuzz`, and proof that it catches and shrinks a fault."""

import pytest
from tensor_fuzz.__main__ import smallest
from tensor_fuzz.checks import Trial
from tensor_fuzz.choices import Choices
from tensor_fuzz.programs import Program

from pypto.dialects import pypto
from pypto.lowering.simplify import SimplifyPass


@pytest.mark.parametrize(("seed", "thorough"), [*((seed, False) for seed in range(20)), (2, True)])
def test_a_random_program_agrees_with_numpy_every_way(seed, thorough):
    program = Program(Choices(seed))
    assert Trial(program, seed).failure(thorough) is None, program.source


def test_a_miscompile_is_caught_and_shrunk(monkeypatch):
    def swap_subtractions(self, ctx, module):
        for op in module.walk():
            if isinstance(op, pypto.SubOp):
                op.operands = op.operands[::-1]

    monkeypatch.setattr(SimplifyPass, "apply", swap_subtractions)
    for seed in range(100):
        program = Program(choices := Choices(seed))
        if 14 < program.source.count("\n") < 24 and (failure := Trial(program, seed).failure()):
            break
    small, failure = smallest(choices, failure, 20)
    assert failure.way == "interpreter" and small.source.count("\n") < 10
