"""The quick run of `tensor_fuzz`, and proof that it catches and shrinks a fault."""

import mixed_nests
import pytest
from tensor_fuzz.checks import Trial
from tensor_fuzz.programs import Program
from tensor_fuzz.shrinking import shrink

from pypto.dialects import pypto
from pypto.lowering.simplify import SimplifyPass


@pytest.mark.parametrize(("seed", "thorough"), [*((seed, False) for seed in range(16)), (8, True)])
def test_a_random_program_agrees_with_numpy_every_way(seed, thorough):
    program = Program(seed)
    assert Trial(program, seed).failure(thorough) is None, program.source


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 200), marks=pytest.mark.slow)], ids=str)
def test_random_nests_of_matmuls_and_vector_work_agree_with_numpy(seeds):
    assert sum(map(mixed_nests.check, seeds)) > len(seeds) / 2


def test_a_miscompile_is_caught(monkeypatch):
    def swap_subtractions(self, ctx, module):
        for op in module.walk():
            if isinstance(op, pypto.SubOp):
                op.operands = op.operands[::-1]

    monkeypatch.setattr(SimplifyPass, "apply", swap_subtractions)
    programs = (Program(seed) for seed in range(100))
    short = (program for program in programs if " - t" in program.source and program.source.count("\n") < 14)
    failure = next(filter(None, (Trial(program, 0).failure() for program in short)))
    assert (failure.way, failure.kind) == ("interpreter", "VerificationError in _agrees")


def test_shrinking_leaves_little_but_what_fails():
    programs = (Program(seed) for seed in range(40))
    long = [program for program in programs if "pypto.matmul" in program.source and len(program.lines) > 20]
    small = [shrink(program, lambda smaller: "pypto.matmul" in smaller.source, 100) for program in long]
    assert len(small) > 3 and all("pypto.matmul" in program.source for program in small)
    assert sum(len(program.lines) for program in small) < sum(len(program.lines) for program in long) / 2.5
