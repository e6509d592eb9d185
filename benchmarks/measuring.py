"""Time, memory and verdicts, as the benchmarks take them."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and the seconds of CPU time that it took."""
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def peak_bytes() -> int:
    """The most memory that this process has held."""
    # On Linux `getrusage` starts from the parent's peak.
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Its caches start empty, and its peak memory is its own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"
