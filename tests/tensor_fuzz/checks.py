"""Runs one program every way, and says how the first to disagree with NumPy does so."""

import io
import linecache
import random
import traceback
import warnings
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from engines import forget_on_chip_memory
from xdsl.printer import Printer

import pypto
from pypto.backend.fast import FastEngine
from pypto.debug.subject import Subject
from pypto.driver.diagnostics import verify
from pypto.driver.parsing import new_context, parse_module
from pypto.interpreter import Simulator
from pypto.interpreter.tensor import Evaluator
from pypto.lowering.pipeline import OPTIONS, PyptoPipelinePass
from tensor_fuzz import model
from tensor_fuzz.programs import alternatives

FILE = "random_kernel.py"


class Failure(NamedTuple):
    way: str
    options: dict
    through_text: bool
    kind: str
    """What a smaller program must share to count as the same failure."""
    message: str


def defined(source, api):
    linecache.cache[FILE] = len(source), None, source.splitlines(True), FILE
    exec(compile(source, FILE, "exec"), namespace := {"pypto": api})
    return namespace["kernel"]


def expected_of(program):
    tensors = {id(array): model.Tensor(array.astype(np.float64)) for array in program.arguments.values()}
    api = SimpleNamespace(**vars(model) | {"Tensor": lambda *axes: None, "DYNAMIC": None})
    with np.errstate(all="ignore"):
        defined(program.source, api)(*(tensors[id(array)] for array in program.arguments.values()))
    return {name: tensors[id(array)].data for name, array in program.arguments.items()}


def text_of(module):
    Printer(text := io.StringIO()).print_op(module)
    return text.getvalue()


def _contents(module):
    """Tells whether a pass has changed anything, at much less cost than printing."""
    contents = []
    for op in module.walk():
        contents += op, op.parent, *op.operands, *op.results, *op.attributes.items(), *op.properties.items()
        contents += (block.args for region in op.regions for block in region.blocks)
    return contents


class Trial:
    def __init__(self, program, seed):
        """Raises `model.NearTie` for a program that has no one right result."""
        self._program, self._random = program, random.Random(seed)
        self._expected = expected_of(program)
        self._way, self._options, self._through_text = "tracing", {}, False

    def failure(self, thorough=False, like=None):
        """Thorough changes each option on its own. Otherwise they change in random groups.

        With `like`, an earlier failure, only its way of running is tried.
        """
        try:
            with warnings.catch_warnings(action="ignore"):
                self._start()
                if like is not None:
                    self._repeat(like)
                elif thorough:
                    self._everything()
                else:
                    self._sample()
        except Exception as error:
            vars(error).pop("__notes__", None)
            frame = traceback.extract_tb(error.__traceback__)[-1]
            message = (
                str(error)
                if isinstance(error, pypto.PyptoError)
                else "".join(traceback.format_exception(error, limit=-4))
            )
            kind = f"{type(error).__name__} in {frame.name}"
            return Failure(self._way, self._options, self._through_text, kind, message[:3000])
        return None

    def _start(self):
        arguments = list(self._program.arguments.values())
        kernel = pypto.jit(defined(self._program.source, pypto))
        self._subject = Subject(kernel.trace(*arguments, target=self._program.target), arguments)
        self._agrees("evaluator", Evaluator(self._subject.module).run)

    def _repeat(self, like):
        if like.way not in ("tracing", "evaluator"):
            self._run(self._lowered(like.options, like.through_text), fast=like.way == "fast engine")

    def _sample(self):
        """Two lowerings, between which each option takes its default and another value."""
        others = {name: self._random.choice(values) for name, values in alternatives().items()}
        rate = self._random.choice([0, 0.1, 0.1, 0.5])
        first = {name: value for name, value in others.items() if self._random.random() < rate}
        self._run(self._lowered(first, through_text=True), fast=True)
        self._run(self._lowered({name: value for name, value in others.items() if name not in first}))

    def _everything(self):
        states = {}
        self._run(self._lowered({}, through_text=True, states=states), fast=True)
        for name, values in alternatives().items():
            for value in values:
                # An option that leaves the output of its pass as it was changes nothing later.
                before, after = states[OPTIONS[name]]
                self._way, self._options = "lowering", {name: value}
                OPTIONS[name](**self._options).apply(new_context(), module := before.clone())
                if text_of(module) != after:
                    self._run(self._lowered(self._options))

    def _lowered(self, options, through_text=False, states=None):
        """`through_text`, each pass starts from the printed and parsed output of the one before."""
        module, context, contents = self._subject.module.clone(), new_context(), None
        self._way, self._options, self._through_text = "lowering", options, through_text
        for step in PyptoPipelinePass(options=tuple(options.items())).passes(module):
            before = None if states is None else module.clone()
            step.apply(context, module)
            if through_text and _contents(module) != contents:
                self._way = f"text after {step.name}"
                printed, module = module, parse_module(text_of(module), context=context)
                assert module.is_structurally_equivalent(printed), "the IR changes when it is printed and parsed"
                self._way, contents = "lowering", _contents(module)
            if states is not None:
                states[type(step)] = before, text_of(module)
        if not through_text:
            verify(module)
        return module

    def _run(self, module, fast=False):
        self._agrees("interpreter", Simulator(module).run)
        if fast:
            self._way = "fast engine"
            forget_on_chip_memory()
            self._agrees("fast engine", FastEngine(module, True, 1).run)

    def _agrees(self, way, run):
        self._way, arguments = way, self._subject.arguments()
        run(arguments)
        for (name, expected), actual in zip(self._expected.items(), arguments, strict=True):
            if (actual.astype(np.float64) != expected).any():
                raise pypto.VerificationError(f"{name}: {pypto.debug.compare(actual, expected, atol=0)}")
