"""The profile that users get: the cycle model's figures, and the ways to look at them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import fields, replace
from typing import Any, NoReturn

from xdsl.ir import Block

from pypto.driver.files import StrPath, write_whole
from pypto.errors import PyptoError
from pypto.interpreter import timing
from pypto.views.excerpt import excerpt_of
from pypto.views.text import summary
from pypto.views.trace_events import trace_events

TRACE_LIMIT, PAGE_LIMIT = 1_000_000, 2_000_000


class Profile(timing.Profile):
    """What the cycle model estimates for one run. Printing it names the bottleneck and the costliest lines."""

    @staticmethod
    def of(figures: timing.Profile) -> Profile:
        return Profile(**{field.name: getattr(figures, field.name) for field in fields(figures)})

    def __str__(self) -> str:
        return summary(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the figures and the lines, but not the program, which a timeline has to run again."""
        kernels = tuple(replace(kernel, sites=tuple(map(_detached, kernel.sites))) for kernel in self.kernels)
        sites = tuple(site for kernel in kernels for site in kernel.sites)
        bare = replace(self, kernels=kernels, sites=sites, _retrace=_no_trace)
        return Profile, tuple(getattr(bare, field.name) for field in fields(bare))

    def __copy__(self) -> Profile:
        return self

    def __deepcopy__(self, memo: object) -> Profile:
        return self

    def save_trace(self, path: StrPath, *, cores: Collection[str] | None = None, limit: int = TRACE_LIMIT) -> None:
        """Write JSON for Perfetto or Chrome, with at most `limit` instructions, of all cores or of those named."""
        write_whole(path, trace_events(self, excerpt_of(self, cores, limit)).encode())

    def save_html(self, path: StrPath, *, cores: Collection[str] | None = None, limit: int = PAGE_LIMIT) -> None:
        """Write one offline page with the timeline, the buffer maps and the roofline. See also `save_trace`."""
        from pypto.views.page import page

        write_whole(path, page(self, excerpt_of(self, cores, limit)).encode())


def _detached(site: timing.Site) -> timing.Site:
    """With an op that no longer leads to the rest of its module."""
    stand_ins = Block(arg_types=site.op.operand_types).args
    return replace(site, op=site.op.clone_without_regions(dict(zip(site.op.operands, stand_ins, strict=True))))


def _no_trace(*selection: object) -> NoReturn:
    raise PyptoError("a profile that has been pickled has no timeline; save that from the profile that it was made of")
