"""Evaluates candidates, here or on an executor, and keeps the count and the progress bar."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any, Self

from pypto.errors import PyptoError
from pypto.tuning.knobs import Knob
from pypto.tuning.table import Trial, cost_of
from pypto.tuning.work import Work, evaluate

if TYPE_CHECKING:
    from concurrent.futures import Executor


class Runner(ExitStack):
    def __init__(
        self, name: str, executor: Executor | None, budget: int, progress: bool | None, earlier: Iterable[Trial]
    ):
        """The trials of an `earlier` search are not evaluated again."""
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

        super().__init__()
        self.trials: list[Trial] = []
        self.knobs: dict[str, Knob] = {}
        """Those that the trials may set."""
        self._known = {frozenset(trial.changes.items()): trial for trial in earlier}
        self.budget, self._executor = budget, executor
        console = Console(stderr=True)
        is_shown = (console.is_terminal or console.is_jupyter) if progress is None else progress
        title, best = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[best]}"))
        self._bar = Progress(
            *(title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), best),
            console=console,
            disable=not is_shown,
            transient=progress is None,
            # A redrawing thread would be copied, locks and all, into an executor's forked workers.
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task(f"tuning {name}", total=budget, best="")

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self.enter_context(self._bar)
        return self

    @property
    def left(self) -> int:
        return self.budget - len(self.trials)

    def all_known(self) -> list[Trial]:
        return list(self._known.values())

    def expect(self, more: int) -> None:
        self._bar.update(self._task, total=len(self.trials) + more)

    def add(self, trial: Trial) -> Trial:
        self.trials.append(trial)
        self._known[frozenset(trial.changes.items())] = trial
        best = f"best {min(map(cost_of, self.trials)):,.1f} us, from {cost_of(self.trials[0]):,.1f}"
        self._bar.update(self._task, advance=1, best=best, refresh=True)
        return trial

    def evaluate(self, work: Work, knobs: Sequence[Knob], candidates: Sequence[Mapping[str, Any]]) -> list[Trial]:
        known = [self._known.get(frozenset(changes.items())) for changes in candidates]
        tasks = [_Task(work, knobs, changes) for changes, trial in zip(candidates, known, strict=True) if not trial]
        with closing(self._results(tasks)) as results:
            return [self.add(trial or next(results)) for trial in known]

    def _results(self, tasks: Sequence[_Task]) -> Generator[Trial]:
        if self._executor is None:
            yield from (task() for task in tasks)
            return
        futures = []
        try:
            for task in tasks:
                futures.append(self._executor.submit(task))
            yield from (future.result() for future in futures)
        except PyptoError:
            raise
        except Exception as error:
            raise PyptoError(f"the executor failed: {type(error).__name__}: {error}") from error
        finally:
            for future in futures:
                future.cancel()


class _Task:
    """One opaque callable, since Dask would look for tasks of its own inside tuples, lists and dicts."""

    def __init__(self, *arguments: Any):
        self._arguments = arguments

    def __call__(self) -> Trial:
        return evaluate(*self._arguments)
