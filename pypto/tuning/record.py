"""The JSON record of a search: what it was for, and every trial."""

from __future__ import annotations

import dataclasses
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, get_args

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from pypto.dialects import pypto
from pypto.dialects.annotations import options_of
from pypto.driver.files import StrPath, read_program, write_whole
from pypto.errors import ArgumentValueError, PyptoError, SourceLocation
from pypto.target import PRESETS
from pypto.tuning.json_text import Entry, lay_out, parse_object
from pypto.tuning.knobs import Kind, Knob, checked_value, kind_of, tunable_ops
from pypto.tuning.subject import Subject
from pypto.tuning.table import Trial

FORMAT, VERSION = "pypto-tuning", 1


class Record(NamedTuple):
    knobs: Sequence[Knob]
    trials: Sequence[Trial]
    chosen_digest: str | None = None
    """Of the kernel with the chosen constants, whose ops the knobs count. None until the search has finished."""

    def save(self, path: StrPath, written: Subject) -> None:
        document = {
            "format": FORMAT,
            "version": VERSION,
            **_purpose(written),
            "chosen_digest": self.chosen_digest,
            "knobs": [knob._asdict() for knob in self.knobs],
            "trials": [dataclasses.asdict(trial, dict_factory=_without_nones) for trial in self.trials],
        }
        write_whole(path, lay_out(document).encode())

    @staticmethod
    def load(path: StrPath, written: Subject) -> Record:
        """The record in that file, if it is for this kernel."""
        with _refusing(path):
            document = parse_object(read_program(path), os.fspath(path))
            if document.get("format") != FORMAT:
                raise document.error("format", f'it lacks "format": "{FORMAT}"')
            if (version := document.field("version", int)) != VERSION:
                raise document.error("version", f"it has version {version}, and this pypto-xdsl reads {VERSION}")
            for key, own in _purpose(written).items():
                if document.get(key) != own:
                    problem = f"it is for the {key} {document.get(key)}, not {own}"
                    stale = "the kernel's code, constants, tile shapes or options have changed since it was made"
                    raise document.error(key, stale if key == "digest" else problem)
            knobs = {knob.name: knob for knob in map(_parse_knob, document.items_of("knobs", Entry))}
            trials = [_parse_trial(entry, knobs) for entry in document.items_of("trials", Entry)]
            if not any(not trial.changes and trial.error is None for trial in trials):
                raise document.error("trials", "it has no trial of the kernel as written")
            return Record(list(knobs.values()), trials, document.field("chosen_digest", str, type(None)))

    def check_fits(self, path: StrPath, chosen: ModuleOp) -> None:
        kinds = dict(enumerate(map(kind_of, tunable_ops(chosen))))
        with _refusing(path):
            if digest_of(chosen) != self.chosen_digest:
                raise PyptoError("with the constants that it chose, the kernel has changed since it was made")
            for knob in self.knobs:
                if any(kinds.get(position) != knob.kind for position in knob.ops):
                    raise PyptoError(f"the ops of {knob.name} are not in the kernel")


@contextmanager
def _refusing(path: StrPath) -> Iterator[None]:
    try:
        yield
    except PyptoError as error:
        raise ArgumentValueError(
            f"this tuning record cannot be used: {error.message}\nTo search again, delete it or give another path.",
            error.location or SourceLocation(os.fspath(path), 1),
        ) from None


def _purpose(subject: Subject) -> dict[str, Any]:
    """What a record is good for."""
    target = subject.compiled.target
    shapes = [f"{a.dtype.name}{list(a.shape)}" if isinstance(a, np.ndarray) else "scalar" for a in subject.arguments]
    # Only what differs from the preset, so that a record outlives a new field or a refitted rate.
    preset = PRESETS[target.name if target.name in PRESETS else target.arch]
    changed = [f"{key}={value}" for key, value in vars(target).items() if value != getattr(preset, key)]
    return {
        "kernel": subject.compiled.name,
        "arguments": ", ".join(shapes + [f"block_dim={subject.block_dim}"] * (subject.block_dim != 1)),
        "target": ", ".join([preset.name, *sorted(changed)]),
        "digest": digest_of(subject.source),
    }


def digest_of(module: ModuleOp) -> str:
    """Tells programs apart by what they compute and request, whatever their names, files and lines."""
    numbers: dict[SSAValue, int] = {}
    digest = hashlib.sha256(repr(sorted(options_of(module).items())).encode())
    for op in module.body.walk():
        blocks = [block for region in op.regions for block in region.blocks]
        defined = [*op.results, *(argument for block in blocks for argument in block.args)]
        numbers.update((value, len(numbers)) for value in defined)
        operands = [numbers.get(operand) for operand in op.operands]
        sizes = [len(block.ops) for block in blocks]
        digest.update(repr((op.name, operands, [str(value.type) for value in defined], _meaning(op), sizes)).encode())
    return digest.hexdigest()[:32]


def _meaning(op: Operation) -> list[tuple[str, str]]:
    named = op.attributes | op.properties
    return sorted((key, str(value)) for key, value in named.items() if not key.endswith(("name", "names", "subject")))


def _without_nones(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value is not None}


def _parse_knob(entry: Entry) -> Knob:
    if (kind := entry.field("kind", str)) not in get_args(Kind):
        raise entry.error("kind", f"a knob's kind is one of {', '.join(get_args(Kind))}")
    return Knob(entry.field("name", str), kind, tuple(entry.items_of("ops", int)), entry.field("about", str))


def _parse_trial(entry: Entry, knobs: Mapping[str, Knob]) -> Trial:
    changes = {}
    for name, value in entry.field("changes", Entry).items():
        if name not in knobs:
            raise entry.error("changes", f"a trial sets {name!r}, which is not among its knobs")
        try:
            changes[name] = checked_value(knobs[name], _revived(value, knobs[name]))
        except PyptoError as error:
            raise entry.error("changes", error.message) from None
    if "error" in entry:
        return Trial(changes, error=entry.field("error", str))
    figures = entry.field("time_us", float, int), entry.field("cycles", int), entry.field("gm_bytes", int)
    if not all(0 <= figure < 2**63 for figure in figures):
        raise entry.error("time_us", "a trial's figures must be from 0 to 2**63")
    return Trial(changes, *figures)


def _revived(value: Any, knob: Knob) -> Any:
    if not isinstance(value, dict) or knob.kind != "matmul":
        return value
    if unknown := value.keys() - {field.name for field in dataclasses.fields(pypto.MatmulSchedule)}:
        raise PyptoError(f"a matmul's schedule has no {min(unknown)!r}")
    return pypto.MatmulSchedule(**value)
