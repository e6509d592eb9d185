"""Compiles the tests' kernels in several processes, and names those whose code is not the same in all.

python tests/determinism.py [--processes N] [--programs N] [NAME ...]

Each process has its own hash seed, hashes of objects and order of kernels.
"""

import argparse
import gc
import hashlib
import json
import os
import random
import runpy
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from operator_cases import files, outputs_for
from tensor_fuzz.checks import defined
from tensor_fuzz.programs import Program
from xdsl.ir import Block, Operation, Region, SSAValue

import pypto

TESTS = Path(__file__).parent


def scramble_addresses(salt):
    """Addresses vary between processes mostly in their high bits, which the order of a small set does not show."""

    def salted(self):
        return hash((salt, id(self), salt))

    nodes = {Operation, SSAValue, Block, Region}
    for kind in {thing for thing in gc.get_objects() if issubclass(type(thing), type)}:
        by_address = str(kind.__module__).startswith("pypto.") and kind.__hash__ is object.__hash__
        if by_address or kind in nodes or ("__hash__" in vars(kind) and not nodes.isdisjoint(kind.__mro__)):
            kind.__hash__ = salted


def _catalogued(case):
    return pypto.compile(case.kernel, *case.arguments())


def _operator(operator, case):
    arguments = case.arguments(filled=False)
    outputs = outputs_for(operator, arguments, np.empty)
    return operator.prepare(outputs if len(outputs) > 1 else outputs[0], **arguments).kernel


def _random_program(seed):
    program = Program(seed)
    return pypto.compile(defined(program.source, pypto), *program.arguments.values(), target=program.target)


def kernels(programs):
    """The name of each, and what compiles it."""
    for seed in range(programs):
        yield f"random {seed}", partial(_random_program, seed)
    for file in ("test_mixed_kernels.py", "test_lowering.py"):
        for name, case in runpy.run_path(TESTS / "e2e" / file)["case"].items():
            yield name, partial(_catalogued, case)
    for name, file in files().items():
        for case in (*file.CORRECTNESS[:1], *file.BENCHMARKS[:1]):
            yield f"{name} {case.name}", partial(_operator, pypto.ops.OPERATORS[name], case)


def digests(seed, names, programs):
    chosen = list(islice((pair for pair in kernels(programs) if not names or pair[0] in names), len(names) or None))
    random.Random(seed).shuffle(chosen)
    scramble_addresses(seed)
    warnings.simplefilter("ignore")
    for name, make in chosen:
        compiled = make()
        texts = [compiled.ir("pypto"), compiled.ir("pto"), *compiled.remarks]
        with suppress(pypto.PyptoError):
            texts.append(compiled.emit("cpp"))
        yield name, hashlib.sha256("".join(texts).encode()).hexdigest()


def compare(processes, names=(), programs=0):
    """For each kernel, whether every process made the same of it."""

    def child(seed):
        command = [sys.executable, __file__, f"--child={seed}", f"--programs={programs}", *names]
        path = os.pathsep.join([str(TESTS.parent), str(TESTS.parent / "benchmarks")])
        environment = os.environ | {"PYTHONHASHSEED": str(seed), "PYTHONPATH": path}
        return json.loads(subprocess.check_output(command, env=environment))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = list(pool.map(child, range(1, processes + 1)))
    return {name: all(run[name] == digest for run in runs) for name, digest in runs[0].items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--processes", type=int, default=3)
    parser.add_argument("--programs", type=int, default=100, help="how many random tensor programs")
    parser.add_argument("--child", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(dict(digests(options.child, options.names, options.programs))))
        return
    is_same = compare(options.processes, options.names, options.programs)
    differing = sorted(name for name in is_same if not is_same[name])
    print(f"{len(differing)} of {len(is_same)} kernels differ", *differing, sep="\n")
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
