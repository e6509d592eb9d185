"""`pypto.autotune`."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from pypto.driver import CompiledKernel
from pypto.driver.files import StrPath
from pypto.errors import ArgumentTypeError, ArgumentValueError, PyptoError
from pypto.tuning import search
from pypto.tuning.knobs import Knob, constants_in
from pypto.tuning.record import Record, digest_of
from pypto.tuning.runner import Runner
from pypto.tuning.space import Knobs, Space
from pypto.tuning.subject import SETTINGS, Subject
from pypto.tuning.table import Table, Trial, cost_of

if TYPE_CHECKING:
    from concurrent.futures import Executor


class Tuning(NamedTuple):
    kernel: CompiledKernel
    """The fastest in the model."""
    table: Table


def autotune(
    kernel: Any,
    /,
    *example_args: Any,
    space: Mapping[str, Any] | None = None,
    budget: int = 64,
    executor: Executor | None = None,
    record: StrPath | None = None,
    progress: bool | None = None,
    **kwargs: Any,
) -> Tuning:
    """The fastest schedule that a search finds in the cycle model, as a kernel, and a table of all that it tried.

    It takes what `pypto.compile` takes or gives. `space` lists the values to try for each knob, and `budget` is the
    most candidates, counting the kernel as written. A finished search in the file `record` takes the place of a new
    one, and an interrupted one is resumed. `progress` shows or hides the bar, which by default appears on a terminal.
    """
    _check_settings(budget, executor, record)
    settings = {name: kwargs.pop(name) for name in SETTINGS if name in kwargs}
    searched = Space(space, kernel)

    def subject_with(constants: Mapping[str, Any]) -> Subject:
        return Subject(kernel, *searched.call_with(constants, example_args, kwargs), settings)

    written = subject_with({})
    found = Record.load(record, written) if record is not None and os.path.lexists(record) else Record((), ())
    if record is not None and found.chosen_digest is not None:
        chosen = subject_with(constants_in(Table(found.trials, ())[0].changes, found.knobs))
        found.check_fits(record, chosen.source)
    else:
        searched.check_names(written)
        with Runner(written.compiled.name, executor, budget, progress, found.trials) as runner:
            runner.knobs = {knob.name: knob for knob in found.knobs}
            try:
                chosen = _search(runner, searched, written, subject_with)
            except BaseException as error:
                _keep(runner, error, record, written)
                raise
        found = Record(list(runner.knobs.values()), runner.trials, digest_of(chosen.source))
        if record is not None:
            found.save(record, written)
    table = Table(found.trials, found.knobs)
    return Tuning(chosen.changed(found.knobs, table[0].changes), table)


class _Variant(NamedTuple):
    """The kernel with some constants, which decide what matmuls and stages it has."""

    subject: Subject
    knobs: Knobs
    trial: Trial

    def measure(self, runner: Runner, candidates: Sequence[search.Changes]) -> list[float]:
        changes = [{**self.trial.changes, **dict(sorted(candidate))} for candidate in candidates]
        return [cost_of(trial) for trial in runner.evaluate(self.subject.work, self.knobs.knobs, changes)]


def _search(runner: Runner, space: Space, written: Subject, subject_with: Callable[..., Subject]) -> Subject:
    """Try everything if the budget allows. If not, descend from the constants that are best as written."""

    def variant(constants: dict[str, Any], subject: Subject) -> _Variant:
        knobs = space.knobs_of(subject)
        runner.knobs |= {knob.name: knob._replace(ops=()) for knob in knobs.knobs}
        return _Variant(subject, knobs, runner.add(Trial.of(constants, subject.profile)))

    runner.knobs |= {name: Knob(name, "constant") for name in space.constants}
    variants = [variant({}, written)]
    axes = space.constant_axes(written)
    fits = search.count(axes) * search.count(variants[0].knobs.axes) <= runner.budget
    share = runner.left if fits or not variants[0].knobs.axes else min(runner.left, runner.budget // 2)
    for changes in itertools.islice(search.combinations(axes), 1, 1 + share):
        constants = dict(sorted(changes))
        try:
            variants.append(variant(constants, subject_with(constants)))
        except Exception as error:
            runner.add(Trial.failed(constants, error))

    if (remaining := sum(search.count(variant.knobs.axes) - 1 for variant in variants)) <= runner.left:
        runner.expect(remaining)
        for each in variants:
            each.measure(runner, list(search.combinations(each.knobs.axes))[1:])
    else:
        best = min(variants, key=lambda variant: cost_of(variant.trial))
        descent = search.Descent(best.knobs.axes, partial(best.measure, runner), cost_of(best.trial))
        descent.run(runner.left, best.knobs.seeds)

    winner = constants_in(Table(runner.trials, ())[0].changes, runner.knobs.values())
    best = next(variant for variant in variants if variant.trial.changes == winner)
    runner.knobs |= {knob.name: knob for knob in best.knobs.knobs}
    return best.subject


def _keep(runner: Runner, error: BaseException, record: StrPath | None, written: Subject) -> None:
    """Lose nothing of a search that stopped early."""
    if trials := runner.all_known():
        error.add_note(f"The search stopped early. {Table(trials, ())}")
        if record is not None:
            Record(list(runner.knobs.values()), trials).save(record, written)
            error.add_note(f"The same call will resume it from {os.fspath(record)}.")


def _check_settings(budget: Any, executor: Any, record: Any) -> None:
    if type(budget) is not int or budget < 1:
        raise ArgumentValueError(f"budget is the most candidates to try, from 1 up, not {budget!r}")
    if executor is not None and (isinstance(executor, type) or not callable(getattr(executor, "submit", None))):
        raise ArgumentTypeError(f"executor must be an instance of a concurrent.futures executor, not {executor!r}")
    if record is not None:
        if not isinstance(record, str | os.PathLike):
            raise ArgumentTypeError(f"record must be the path of a file, not {record!r}")
        if not os.access(folder := os.path.dirname(record) or ".", os.W_OK) and not os.path.exists(record):
            raise PyptoError(f"cannot write {os.fspath(record)}: {folder} is not a folder that can be written to")
