"""Profiles a module: runs its host function and its launches, on shapes alone."""

from __future__ import annotations

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Operation

from pypto.dialects import pto
from pypto.dialects.annotations import HOST, target_of
from pypto.errors import ArgumentValueError, PyptoError
from pypto.interpreter.arguments import bind_arguments, first_positions
from pypto.interpreter.base import PreparedInterpreter
from pypto.interpreter.buffer import Buffer
from pypto.interpreter.generated import located
from pypto.interpreter.launch import Kernel, check_block_count
from pypto.interpreter.ordering import PIPES
from pypto.interpreter.poison import Origins
from pypto.interpreter.scalars import ArithFunctions
from pypto.interpreter.slicing import Flow
from pypto.interpreter.timing.control import Analysis, ControlWriter
from pypto.interpreter.timing.device import DeviceWriter
from pypto.interpreter.timing.memory import Memory
from pypto.interpreter.timing.profile import KernelProfile, PipeCycles, Profile, Site
from pypto.interpreter.timing.reads import Log, Reader
from pypto.interpreter.timing.replay import Core, Replay
from pypto.interpreter.timing.steps import Step, Steps
from pypto.interpreter.timing.timed import timed_values
from pypto.interpreter.timing.trace import Recorder, Trace
from pypto.target import Target

_Functions = tuple[func.FuncOp, ...]


class _Array(NamedTuple):
    """All that the model knows of an array."""

    first_position: int
    size: int
    shape: tuple[int, ...]


class _Written:
    """A kernel, with a generator of steps for each core of a block."""

    def __init__(self, analysis: Analysis, target: Target, functions: _Functions):
        self.name = functions[0].sym_name.data
        self.kernel, self.steps = Kernel(functions), Steps(target)
        self.generators = DeviceWriter(analysis, self.steps).write(self.kernel.functions)

    def name_of(self, core: Core) -> tuple[str, int]:
        """Its kind, and its number among the chip's cores of that kind."""
        if core.member:
            return "vector", 2 * core.block + core.member - 1
        return "cube" if self.kernel.uses_cube else "vector", core.block


class _Totals:
    """Of one kernel's launches."""

    def __init__(self) -> None:
        self.launches = self.cores = 0
        self.cycles = self.hbm_bytes = 0.0
        self.busy: defaultdict[str, Any] = defaultdict(float)


class CycleModel:
    """What it writes for a module is kept from one profile to the next."""

    def __init__(self, module: ModuleOp, entries: Sequence[func.FuncOp]):
        self._entries, self.target = tuple(entries), target_of(module)
        flow = Flow(module)
        analysis = Analysis(flow, timed_values(flow), PreparedInterpreter(module, ArithFunctions()).prepare_op)
        self._reader = Reader(module, entries, flow, analysis.timed)
        self._host = ControlWriter(analysis).write(entries)[0] if HOST in entries[0].attributes else None
        self.written = cache(partial(_Written, analysis, self.target))
        self._lock = threading.Lock()

    def preserved(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """Arguments that will give the same profile after the program has run on these."""
        bind_arguments(self._entries[0], arguments, Origins())
        return self._reader.preserved(arguments)

    def profile(self, arguments: Sequence[Any], blocks: int) -> Profile:
        values = bind_arguments(self._entries[0], arguments, Origins())
        outline = [
            _Array(first, value.array.nbytes, value.array.shape) if isinstance(value, Buffer) else value
            for first, value in zip(first_positions(arguments), values, strict=True)
        ]
        with self._lock:
            log, values_read = self._reader.read(arguments, blocks)
            retrace = partial(self._trace, outline, blocks, log)
            return self._run(outline, blocks, log).profile(self._entries[0].sym_name.data, values_read, retrace)

    def _trace(
        self, outline: Sequence[Any], blocks: int, log: Log, cores: Collection[str] | None, limit: int | None
    ) -> Trace:
        if limit is not None and limit < 0:
            raise ArgumentValueError(f"a trace's limit cannot be {limit}")
        recorder = Recorder([cores] if isinstance(cores, str) else cores, limit)
        with self._lock:
            sites = (steps for kernel in self._run(outline, blocks, log, recorder).sites() for steps in kernel)
            return recorder.trace({step: number for number, steps in enumerate(sites) for step in steps})

    def _run(self, outline: Sequence[Any], blocks: int, log: Log, recorder: Recorder | None = None) -> _Run:
        run, terms, addresses = _Run(self, log, recorder), [], {}
        for position, (parameter, item) in enumerate(zip(self._entries[0].args, outline, strict=True)):
            if isinstance(item, _Array):
                addresses[position] = run.memory.allocate(item.size)
                terms += [addresses[item.first_position], *item.shape * isinstance(parameter.type, MemRefType)]
            else:
                terms.append(item)
        try:
            if self._host is None:
                run.launch(self._entries, blocks, terms)
            else:
                deque(self._host(run, *terms), 0)
        except (PyptoError, RecursionError) as error:
            raise located(error) from None
        return run


class _Run:
    """The launches of one run, which follow one another. The written host function sees it as `unit`."""

    kind = None

    def __init__(self, model: CycleModel, log: Log, recorder: Recorder | None):
        self._model, self._target, self._recorder = model, model.target, recorder
        self.memory = Memory(model.target)
        self._reads = {place: iter(values).__next__ for place, values in log.items()}
        self.read = self._reads.get(None)
        self._workspaces: dict[Operation, tuple[int, int]] = {}
        self._totals: dict[_Written, _Totals] = {}
        self._clock = 0.0
        self._busy = np.zeros(len(PIPES))

    def workspace(self, op: Operation, size: int) -> int:
        """In a loop, each trip gets the same bytes if they are enough."""
        if op not in self._workspaces or size > self._workspaces[op][1]:
            self._workspaces[op] = self.memory.allocate(max(size, 0)), size
        return self._workspaces[op][0]

    def launch(self, functions: _Functions, blocks: int, arguments: Sequence[Any]) -> None:
        check_block_count(blocks)
        if blocks == 0:
            return
        target, written = self._target, self._model.written(functions)
        if written not in self._totals:
            self._totals[written] = _Totals()
            for step in written.steps.all:
                step.count, step.cycles = 0, 0.0
        kinds, groups = written.kernel.kinds, target.cube_cores if written.kernel.uses_cube else target.vector_cores
        cores = [Core(n, kind, len(kinds), blocks) for n, kind in enumerate([*kinds] * min(groups, blocks))]
        names = list(map(written.name_of, cores))
        if self._recorder:
            for core, (kind, number) in zip(cores, names, strict=True):
                core.record = self._recorder.record_of(f"{kind} {number}")

        def blocks_of(core: Core) -> Iterator[Iterator[Sequence[Any]]]:
            for block in range(core.block, blocks, groups):
                core.block, core.read = block, self._reads.get((block, core.member))
                yield written.generators[core.member](core, *arguments)

        start, hbm_bytes = self._clock, self.memory.hbm_bytes
        Replay(target, self.memory, cores, start).run(blocks_of)
        last = max(cores, key=lambda core: core.end)
        self._clock = self.memory.settle(last.end, target.launch_us * target.clock_mhz)
        self._busy += last.busy
        totals = self._totals[written]
        totals.launches += 1
        totals.cores = max(totals.cores, len(cores))
        totals.cycles += self._clock - start
        totals.hbm_bytes += self.memory.hbm_bytes - hbm_bytes
        for kind in dict(names):
            busy = [core.busy for core, name in zip(cores, names, strict=True) if name[0] == kind]
            totals.busy[kind] += np.mean(busy, axis=0)
        if self._recorder:
            self._recorder.launches.append((written.name, start, self._clock))

    def sites(self) -> Iterator[list[list[Step]]]:
        """For each kernel, the steps of each op that ran."""
        for written in self._totals:
            by_op: defaultdict[Operation, list[Step]] = defaultdict(list)
            for step in written.steps.all:
                if step.count:
                    by_op[step.op].append(step)
            yield [by_op[op] for op in written.kernel.ops if op in by_op]

    def profile(self, name: str, values_read: frozenset[int], retrace: Callable[..., Trace]) -> Profile:
        kernels = tuple(
            KernelProfile(
                written.name,
                totals.launches,
                totals.cycles,
                totals.cores,
                round(totals.hbm_bytes),
                _by_pipe(totals.busy),
                tuple(map(_site, sites)),
            )
            for (written, totals), sites in zip(self._totals.items(), self.sites(), strict=True)
        )
        sites, busy = tuple(site for kernel in kernels for site in kernel.sites), defaultdict[str, Any](float)
        for totals in self._totals.values():
            for kind, cycles in totals.busy.items():
                busy[kind] = busy[kind] + cycles
        launches, shares = sum(kernel.launches for kernel in kernels), np.minimum(self._busy / (self._clock or 1), 1)
        return Profile(
            cycles=round(self._clock),
            time_us=self._clock / self._target.clock_mhz + launches * self._target.launch_us,
            gm_bytes=sum(site.gm_bytes for site in sites),
            peak_bytes=_peak_bytes(step for written in self._totals for step in written.steps.all if step.count),
            utilization={pipe.value: share for pipe, share in zip(PIPES, shares.tolist(), strict=True)},
            cores=max((kernel.cores for kernel in kernels), default=0),
            launches=launches,
            name=name,
            hbm_bytes=round(self.memory.hbm_bytes),
            macs=sum(site.macs for site in sites),
            vector_ops=sum(site.vector_ops for site in sites),
            values_read=values_read,
            pipe_cycles=_by_pipe(busy),
            kernels=kernels,
            sites=sites,
            target=self._target,
            _retrace=retrace,
        )


def _by_pipe(busy: Mapping[str, Any]) -> PipeCycles:
    return {kind: {p.value: c for p, c in zip(PIPES, cycles.tolist(), strict=True)} for kind, cycles in busy.items()}


def _site(steps: Sequence[Step]) -> Site:
    # A push or a pop is a wait and a transfer, and counts once.
    counted = [step for step in steps if step.tiles] or [step for step in steps if step.kind == steps[-1].kind]
    return Site(
        op=steps[0].op,
        name=steps[0].op.name,
        pipe=PIPES[counted[0].pipe].value,
        count=sum(step.count for step in counted),
        cycles=sum(step.cycles for step in steps),
        gm_bytes=sum(step.count * step.gm_bytes for step in steps),
        macs=sum(step.count * step.macs for step in steps),
        vector_ops=sum(step.count * step.vector_ops for step in steps),
    )


def _peak_bytes(steps: Iterable[Step]) -> dict[str, int]:
    peaks = {space.value: 0 for space in pto.Space if space is not pto.Space.GM}
    for step in steps:
        ends = [(tile.type.space, tile.address + tile.type.size_bytes) for _, tile in step.tiles]
        if isinstance(buffer := step.op, pto.ReserveBufferOp) and buffer.base is not None:
            ends.append((buffer.space.data, buffer.base.value.data + buffer.size.value.data))
        for space, end in ends:
            peaks[space.value] = max(peaks[space.value], end)
    return peaks
