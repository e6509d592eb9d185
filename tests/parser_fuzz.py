"""Damages sample files at random. Each must still give a result, or a `PyptoError` with a place.

The long run: python tests/parser_fuzz.py --count 20000 [--seed 0] [--formats ir assembly ...]
"""

import argparse
import functools
import io
import random
import re
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

import numpy as np
from xdsl.printer import Printer

import pypto
from pypto.driver.files import read_program
from pypto.driver.parsing import parse_module
from pypto.tools.sample_arguments import Slot, make_arguments, make_array

TESTS = Path(__file__).parent
SECONDS = 10
TOKEN = re.compile(r'"[^"\n]*"|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|(?<=\dx)[a-z]+\d+|[%@!#^.]?[^\W\d][\w.]*|%\d+|\s+|.', re.S)
NUMBERS = [
    *["0", "1", "-1", "2", "3", "7", "16", "33", "255", "65536", "0.5", "-0.0", "1e999", "0x7fc00000", "?", "true"],
    *map(str, (2**31, 2**63, -(2**63))),
]
ODDITIES = [
    *"()[]{}<>,:=\"'\\%#?*",
    "\0",
    "\n",
    "é",
    "\u0663",
    "\u00b2",
    "\U0001f600",
    "null",
    "[]",
    "{}",
    '""',
    "9" * 5000,
]


def kind_of(token):
    return "number" if token[-1].isdigit() and token[0] in "-0123456789" else "word" if token[0].isalpha() else token[0]


def damaged(text, vocabulary, rng):
    """Mostly a token becomes another of its kind, which gets past the first check more often than noise does."""
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        by_line = rng.random() < 0.1
        parts = text.splitlines(keepends=True) if by_line else TOKEN.findall(text)
        if not (places := [place for place, part in enumerate(parts) if not part.isspace()]):
            break
        if not by_line and rng.random() < 0.7:
            places = [place for place in places if len(parts[place]) > 1 or parts[place].isalnum()] or places
        at, other, roll = rng.choice(places), rng.choice(places), rng.random()
        kind = kind_of(parts[at])
        if roll < 0.7 and not by_line:
            nearby = [part for part in parts if kind_of(part) == kind]
            other = rng.choice(rng.choice((nearby, NUMBERS if kind == "number" else vocabulary.get(kind, nearby))))
            # Changing every copy keeps types in agreement.
            parts = [other if n == at or (roll < 0.3 and part == parts[at]) else part for n, part in enumerate(parts)]
        elif roll < 0.8:
            del parts[at : at + rng.choice((1, 1, 2, 3, 5, 8))]
        elif roll < 0.87:
            parts[at:at] = parts[at : at + rng.randint(1, 6)] * rng.choice((1, 1, 1, 1, 1, 400))
        elif roll < 0.92:
            parts[at], parts[other] = parts[other], parts[at]
        elif roll < 0.99:
            parts[at : at + rng.randint(0, 1)] = [rng.choice(ODDITIES + NUMBERS)]
        else:
            del parts[at:]
        text = "".join(parts)
    return text


def compiled_samples():
    def layer(x: pypto.Tensor([pypto.DYNAMIC, 32]), w: pypto.Tensor(), out: pypto.Tensor([pypto.DYNAMIC, 32])):
        for row in pypto.loop(0, x.shape[0], 16):
            product = pypto.matmul(pypto.view(x, [16, 32], [row, 0]), w, pypto.DT_FP32)
            pypto.assemble(product - pypto.amax(product, -1, True), [row, 0], out)

    kernel = pypto.compile(layer, *(np.zeros((32, 32), dtype) for dtype in (np.float16, np.float16, np.float32)))
    return [kernel.ir("pypto"), kernel.ir("pto")]


@functools.cache
def ir_samples():
    """Each function of the FileCheck tests by itself, with the aliases and the module that it stands in."""
    samples = [(TESTS / "programs/double.pto").read_text(), *(compiled_samples() * 10)]
    for path in sorted((TESTS / "filecheck").rglob("*.mlir")):
        for chunk in path.read_text().split("// -----"):
            chunk = re.sub(r"\n\s*\n", "\n", re.sub(r"//.*", "", chunk))
            aliases, *functions = re.split(r"(?m)^(?=func\.func)", chunk)
            samples += [aliases + function for function in functions] or [chunk]
    # Damage to a valid program reaches further.
    return samples + [sample for sample in samples if is_valid(sample)] * 4


@functools.cache
def is_valid(text):
    with suppress(pypto.PyptoError):
        return bool(parse_module(text))


def generic_samples():
    """The same in MLIR's generic form, which can spell what the custom syntax cannot."""
    for sample in filter(is_valid, dict.fromkeys(ir_samples())):
        Printer(text := io.StringIO(), print_generic_format=True).print_op(parse_module(sample))
        yield text.getvalue()


def assembly_samples():
    paths = TESTS / "unit/assembly/version_1.pto", TESTS / "filecheck/assembly/translate.pto"
    return [re.sub(r"(?m)^(#|//).*\n", "", path.read_text()) for path in paths]


def use_program(path):
    printed = str(parse_module(read_program(path), str(path)))
    try:
        again = str(parse_module(printed))
    except pypto.PyptoError as error:
        raise AssertionError(f"what was printed does not parse: {error}") from None
    assert again == printed, "printing and parsing changes it"
    kernel = pypto.load(path)
    for language in ("pto", "cpp"):
        with suppress(pypto.CompileError):
            kernel.emit(language)
    # A damaged program may well loop for ever, and a fault of its arguments has no place in it.
    with suppress(TimeoutError, pypto.PyptoError), time_limit(1), redirect_stdout(io.StringIO()):
        kernel.run(*make_arguments(kernel.parameters, [], np.random.default_rng(0)))


def npy_samples():
    for array in (np.ones((2, 3), "<i2").T, np.zeros(4, ">f4"), np.zeros(2, [("a", "u1"), ("b", "?")])):
        np.save(data := io.BytesIO(), array)
        yield data.getvalue()[10:].decode("latin-1")


def use_npy(path):
    """The sample lacks the magic string and the header's length, which would stop nearly every input."""
    header, end, body = path.read_bytes().partition(b"\n")
    path.write_bytes(b"\x93NUMPY\2\0" + len(header + end).to_bytes(4, "little") + header + end + body)
    make_array(Slot("x", None, None, True), str(path), None)


def use_record(path):
    arguments = [np.zeros(shape, np.float16) for shape in ((64, 96), (96, 48), (64, 48))]
    assert str(pypto.autotune(tuned_kernel(), *arguments, record=path, budget=1).table)


@functools.cache
def tuned_kernel():
    return pypto.load(TESTS / "programs/tuned.mlir")


FORMATS = {
    "ir": (ir_samples, use_program),
    "generic": (generic_samples, use_program),
    "assembly": (assembly_samples, use_program),
    "npy": (npy_samples, use_npy),
    "record": (lambda: [(TESTS / "programs/tuned_version_1.json").read_text()], use_record),
}


@contextmanager
def time_limit(seconds):
    def expire(*_):
        raise TimeoutError(f"it took over {seconds} s")

    handler = signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)


def outcome(use, path, text):
    """ "result", "refusal", or the kind of fault; and the error."""
    path.write_text(text, encoding="utf-8")
    try:
        with time_limit(SECONDS), warnings.catch_warnings(action="ignore"):
            use(path)
    except Exception as error:
        is_ours = isinstance(error, pypto.PyptoError) and "internal error" not in error.message
        if is_ours and (error.location is not None or str(path) in error.message):
            return "refusal", error
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame.filename]
        return f"{type(error).__name__} in {Path(frames[-1].filename).name}:{frames[-1].name}", error
    return "result", None


def shrunk(use, path, text, fault):
    lines = text.splitlines(keepends=True)
    for position in reversed(range(len(lines) if len(lines) < 200 and "Timeout" not in fault else 0)):
        if outcome(use, path, "".join(fewer := lines[:position] + lines[position + 1 :]))[0] == fault:
            lines = fewer
    return "".join(lines)


def fuzz(name, seeds, folder):
    """The count of each outcome, and a shrunk example of each kind of fault."""
    samples, use = FORMATS[name]
    samples, path = list(samples()), Path(folder, "sample")
    vocabulary = {}
    for token in sorted({token for sample in samples for token in TOKEN.findall(sample)}):
        vocabulary.setdefault(kind_of(token), []).append(token)
    counts, examples = Counter(), []
    for seed in seeds:
        rng = random.Random(seed)
        text = damaged(rng.choice(samples), vocabulary, rng)
        kind, error = outcome(use, path, text)
        if kind not in ("result", "refusal", *counts):
            examples.append(f"{name}, seed {seed}: {kind}: {str(error)[:300]}\n{shrunk(use, path, text, kind)[:3000]}")
        counts[kind] += 1
    return counts, examples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20_000, help="of inputs in each format")
    parser.add_argument("--seed", type=int, default=0, help="of the first input")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    options, is_clean = parser.parse_args(), True
    for name in options.formats:
        with tempfile.TemporaryDirectory() as folder:
            counts, examples = fuzz(name, range(options.seed, options.seed + options.count), folder)
        print(*examples, f"{name}: {dict(counts)}", sep="\n\n", flush=True)
        is_clean &= not examples
    return not is_clean


if __name__ == "__main__":
    sys.exit(main())
