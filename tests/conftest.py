"""`pytest --engine fast` runs the kernels on the fast engine, and `--engine numpy` does so without native code.

`pytest --needless-sync` tries deleting each flag pair and barrier of every lowered program that a test runs.
"""

import gc
import os
import time
from collections import Counter

import pytest
from sync_deletion import SyncTrial, copied

from pypto.driver import CompiledKernel
from pypto.driver.binding import Binding
from pypto.driver.kernel import is_tensor_level
from pypto.frontend import kernel


def pytest_addoption(parser):
    parser.addoption("--engine", choices=("interpreter", "fast", "numpy"), help="what runs the kernels by default")
    parser.addoption(
        "--needless-sync",
        type=float,
        nargs="?",
        const=10.0,
        metavar="SECONDS",
        help="list the inserted sync that no run needs, skipping the runs that would take longer than this to try",
    )


def pytest_configure(config):
    if engine := config.getoption("engine"):
        os.environ["PYPTO_ENGINE"] = "interpreter" if engine == "interpreter" else "fast"
        os.environ["PYPTO_NATIVE"] = "0" if engine == "numpy" else os.environ.get("PYPTO_NATIVE", "")
    # Machine code is kept for the next run, but not in the user's own cache.
    os.environ.setdefault("PYPTO_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "pypto"))
    if (seconds := config.getoption("needless_sync")) is not None:
        config.pluginmanager.register(SyncAudit(seconds))


@pytest.fixture(autouse=True, scope="module")
def small_heap():
    """The cycle collector would otherwise scan the kernels of all earlier modules again and again."""
    yield
    kernel._cache.clear()
    gc.collect()
    gc.freeze()


class SyncAudit:
    def __init__(self, seconds):
        self._seconds = seconds
        self._counts = Counter()
        self._findings = []

    @pytest.fixture(autouse=True)
    def audit_sync(self, request, monkeypatch):
        trials, plain = {}, CompiledKernel.__call__

        def run(kernel, *given, block_dim=1):
            binding = Binding(kernel.name, kernel.parameters, given, keep_unchanged=True)
            arguments, start = copied(binding.values), time.process_time()
            outcome = plain(kernel, *given, block_dim=block_dim)
            seconds = time.process_time() - start
            if is_tensor_level(kernel._source) and kernel._auto_sync and not binding.aliases:
                trial = trials.get(kernel) or SyncTrial(kernel._lowered)
                if seconds * len(trial.unproven) > self._seconds:
                    self._counts["runs skipped as too long"] += 1
                else:
                    trials[kernel] = trial
                    trial.run(arguments, block_dim)
                    trial.find_reached(arguments, block_dim)
            return outcome

        monkeypatch.setattr(CompiledKernel, "__call__", run)
        yield
        for trial in trials.values():
            reached = trial.reached()
            self._findings += (f"{request.node.nodeid}: {finding}" for finding in reached)
            self._counts.update(
                {
                    "kernels": 1,
                    "flag pairs and barriers": trial.total,
                    "needed": trial.total - len(trial.unproven),
                    "on a path that no run took": len(trial.unproven) - len(reached),
                    "run but not needed": len(reached),
                }
            )

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("sync that runs, but that no run needs")
        for line in (*self._findings, ", ".join(f"{count} {what}" for what, count in self._counts.items())):
            terminalreporter.write_line(line)
