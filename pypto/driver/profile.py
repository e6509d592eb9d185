"""The profile that users get: the cycle model's figures, and the ways to look at them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import fields

from pypto.driver.files import StrPath, write_whole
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

    def save_trace(self, path: StrPath, *, cores: Collection[str] | None = None, limit: int = TRACE_LIMIT) -> None:
        """Write JSON for Perfetto or Chrome, with at most `limit` instructions, of all cores or of those named."""
        write_whole(path, trace_events(self, excerpt_of(self, cores, limit)).encode())

    def save_html(self, path: StrPath, *, cores: Collection[str] | None = None, limit: int = PAGE_LIMIT) -> None:
        """Write one offline page with the timeline, the buffer maps and the roofline. See also `save_trace`."""
        from pypto.views.page import page

        write_whole(path, page(self, excerpt_of(self, cores, limit)).encode())
