"""What a search found."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

from pypto.dialects.pypto import MatmulSchedule
from pypto.driver.profile import Profile
from pypto.errors import PyptoError
from pypto.tuning.knobs import Knob
from pypto.views.analysis import DISCLAIMER, printable

_ROWS_SHOWN = 10
_FAILURES_SHOWN = 3


@dataclass(frozen=True)
class Trial:
    """One candidate. Its figures are the model's estimates, or None if it failed."""

    changes: Mapping[str, Any]
    """The value of each knob that it sets. The kernel as written sets none."""
    time_us: float | None = None
    cycles: int | None = None
    gm_bytes: int | None = None
    error: str | None = None

    @staticmethod
    def of(changes: Mapping[str, Any], profile: Profile) -> Trial:
        return Trial(changes, float(profile.time_us), int(profile.cycles), int(profile.gm_bytes))

    @staticmethod
    def failed(changes: Mapping[str, Any], error: Exception) -> Trial:
        message = error.message if isinstance(error, PyptoError) else str(error)
        return Trial(changes, error=f"{type(error).__name__}: {message}")


def cost_of(trial: Trial) -> float:
    return math.inf if trial.time_us is None else trial.time_us


class Table(Sequence[Trial]):
    """The trials from the fastest to those that failed. Of equally fast ones, the one that changes least leads."""

    def __init__(self, trials: Iterable[Trial], knobs: Iterable[Knob]):
        self._trials = sorted(trials, key=lambda trial: (cost_of(trial), len(trial.changes)))
        self.knobs = {knob.name: knob.about for knob in knobs if knob.ops}
        """What each `matmul0`, `vector0` and so on stands for."""

    @overload
    def __getitem__(self, index: int) -> Trial: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Trial]: ...
    def __getitem__(self, index: int | slice) -> Trial | Sequence[Trial]:
        return self._trials[index]

    def __len__(self) -> int:
        return len(self._trials)

    @property
    def default(self) -> Trial:
        """The kernel as written."""
        return next(trial for trial in self if not trial.changes)

    @property
    def speedup(self) -> float:
        return self._speedup_of(self[0])

    def _speedup_of(self, trial: Trial) -> float:
        return cost_of(self.default) / cost_of(trial) if cost_of(trial) else 1.0

    def __repr__(self) -> str:
        return "\n".join(printable(line).rstrip() for line in self._lines())

    def _lines(self) -> Iterator[str]:
        best, failures = self[0].changes, [trial for trial in self if trial.error is not None]
        verdict = f"the best is {self.speedup:.2f}x as fast as" if best else "none is faster than"
        yield f"{len(self)} tried; {verdict} the kernel as written. {DISCLAIMER}:"
        yield f"{'rank':>6} {'time, us':>11} {'cycles':>13} {'speedup':>8}  differs from the best in"
        ranked = list(enumerate(self[: len(self) - len(failures)], 1))
        shown = [(rank, trial) for rank, trial in ranked if rank <= _ROWS_SHOWN or not trial.changes]
        for rank, trial in shown:
            figures = f"{trial.time_us:>11,.2f} {trial.cycles:>13,} {self._speedup_of(trial):>7.2f}x"
            yield f"{rank:>6} {figures}  {_difference(trial.changes, best) if trial.changes else '(as written)'}"
        for trial in failures[:_FAILURES_SHOWN]:
            headline = str(trial.error).partition("\n")[0]
            yield f"{'failed':>6} {'':34}  {_difference(trial.changes, best)}: {headline}"
        if hidden := len(self) - len(shown) - len(failures[:_FAILURES_SHOWN]):
            yield f"  and {hidden} more" + (f"; {len(failures)} failed in all" if failures else "")
        if best or self.knobs:
            yield "The best:"
        for name in {**self.knobs, **best}:
            about = f" ({self.knobs[name]})" if name in self.knobs else ""
            yield f"  {name}{about}: {repr(best[name]) if name in best else 'as written'}"


def _difference(changes: Mapping[str, Any], best: Mapping[str, Any]) -> str:
    words = [f"{name} as written" for name in best if name not in changes]
    for name, value in changes.items():
        if isinstance(value, MatmulSchedule):
            other = best[name].chosen() if isinstance(best.get(name), MatmulSchedule) else {}
            parts = [f"{key}={_show(part)}" for key, part in value.chosen().items() if part != other.get(key)]
            words += [f"{name}={{{' '.join(parts)}}}"] * (value != best.get(name))
        elif name not in best or value != best[name]:
            words.append(f"{name}={_show(value)}")
    return ", ".join(words)


def _show(value: Any) -> str:
    if isinstance(value, tuple) and value and all(isinstance(part, int) for part in value):
        return "x".join(map(str, value))
    return repr(value)
