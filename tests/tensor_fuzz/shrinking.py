"""Makes a failing program smaller, a line at a time."""

import copy
import re

from tensor_fuzz.checks import expected_of
from tensor_fuzz.model import NearTie


def shrink(program, fails, tries):
    """The smallest program found for which `fails` holds, asking it at most `tries` times."""
    for change in (_without, _as_result, _unwrapped, _as_argument, _without):
        # From the end, since a line can go only after those that use it.
        position = len(program.lines)
        while tries and (position := min(position, len(program.lines)) - 1) >= 0:
            smaller = copy.copy(program)
            smaller.all_arguments, smaller.annotations = dict(program.all_arguments), dict(program.annotations)
            smaller.lines = _live(change(smaller, list(program.lines), position) or program.lines)
            if smaller.lines != program.lines and _is_valid(smaller):
                tries -= 1
                program = smaller if fails(smaller) else program
    return program


def _indent(line):
    return len(line) - len(line.lstrip())


def _end(lines, position):
    """Of the statement that starts there."""
    later = range(position + 1, len(lines))
    return next((end for end in later if _indent(lines[end]) <= _indent(lines[position])), len(lines))


def _without(program, lines, position):
    return lines[:position] + lines[_end(lines, position) :]


def _unwrapped(program, lines, position):
    """The body of a branch, or of a loop for a single trip."""
    header, end = lines[position], _end(lines, position)
    if header.endswith(":"):
        if "for " in header:
            lines[position] = re.sub(r"loop\(.*", "loop(1):", header)
            return lines
        return [*lines[:position], *(line[4:] for line in lines[position + 1 : end]), *lines[end:]]


def _as_argument(program, lines, position):
    """A computed value gives way to a new argument."""
    name, _, code = lines[position].partition(" = ")
    if (value := program.replaceable.get(name.strip())) and re.search(r"\b[ts]\d", code):
        lines[position] = f"{name} = pypto.clone({program.argument(f'a_{value}', value.shape, value.dtype)})"
        return lines


def _as_result(program, lines, position):
    """The program ends by storing a value that it had only passed on."""
    name = lines[position].partition(" = ")[0]
    if value := program.replaceable.get(name.strip()):
        out = program.argument(f"out_{value}", value.shape, value.dtype)
        return [
            *lines[: position + 1],
            f"{' ' * _indent(name)}pypto.assemble({value}, {[0] * len(value.shape)}, {out})",
        ]


def _live(lines):
    """Without the values that nothing uses."""
    kept, used = [], set()
    for line in reversed(lines):
        if not (value := re.match(r"\s*(t\d+) = ", line)) or value[1] in used:
            kept.insert(0, line)
            used.update(re.findall(r"\w+", line))
    return kept


def _is_valid(program):
    """It must still parse, define what it uses, and write what it reads."""
    try:
        expected = expected_of(program)
    except (SyntaxError, NameError, NearTie, ValueError, IndexError):
        return False
    return all((values == values).all() for values in expected.values())
