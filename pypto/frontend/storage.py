"""Where a tensor's cells are: in an IR value until something writes the tensor, and from then on in a buffer."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint

from pypto.dialects import pypto
from pypto.dialects.annotations import NAME
from pypto.errors import CompileError, PyptoError
from pypto.frontend.diagnostics import is_lenient, show
from pypto.frontend.dtypes import A5_ONLY, DTYPES, DataType, bytes_of, element_for
from pypto.frontend.extents import room
from pypto.frontend.trace import Extents, Scope, current
from pypto.lowering.analysis.index_expr import Expr, Index, minimum, product

_ASSIGNED_NAME = re.compile(r"([^\W\d][\w.]*)\s*(?::[^=]+)?=[^=;][^;]*$")


class Storages:
    """What a trace knows about all of its tensors."""

    def __init__(self) -> None:
        self.by_key: dict[Hashable, Storage] = {}
        self.valid_before: defaultdict[Scope, dict[Storage, Extents]] = defaultdict(dict)
        """The valid shapes that outer tensors had on entry to a scope, for those that have changed in it."""


class Storage:
    """The cells that exist form a leading box of `shape`, and the `valid` ones a leading box of those."""

    def __init__(self, shape: Sequence[Index], dtype: DataType, name: str = ""):
        self.trace = trace = current()
        self.shape: Extents = tuple(map(Expr.of, shape))
        self.valid = self.shape
        self.dtype, self.element = dtype, element_for(dtype)
        if dtype in A5_ONLY:
            trace.require_a5(f"the {dtype} of '{name}'" if name else str(dtype))
        self.scope, self.location, self._name = trace.scope, trace.location, name
        self.key = trace.scope.key_at(trace.location)
        trace.part(Storages).by_key[self.key] = self

        self.value: SSAValue | None = None
        self.buffer: SSAValue | None = None
        self.make_buffer: Callable[[], SSAValue] | None = None
        """Gives the buffer of a tensor that has contents, but should cost nothing unless it is used."""
        self.ends_with_source = False
        """Whether cells are missing only where a window overhangs a buffer, so that no view can bring them back."""

        self.root = self
        self.aliases: list[Storage] = []
        self.twins: list[Storage] = []
        """Tensors that in Python may be this very object, but that a run-time loop or branch has copied."""
        self.is_parameter = self.was_written = False
        self.last_used_in: Scope | None = None
        self.objection: PyptoError | None = None
        """Why the tensor must not be used, if it must not."""
        self._rereads: list[tuple[Scope, pypto.SliceOp]] = []

    @staticmethod
    def of(value: SSAValue, shape: Sequence[Index]) -> Storage:
        storage = Storage(shape, DTYPES[pypto.element_type(value)])
        storage.value, storage.valid = value, storage.trace.builder.extents(value)
        return storage

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def name(self) -> str:
        """The first variable that held it, or else what the line that made it assigns to."""
        assignment = None if self._name else _ASSIGNED_NAME.match(self.location.source_line())
        return assignment[1] if assignment else self._name

    def christen(self, name: str) -> None:
        if not self._name:
            self._name = name
            if self.buffer is not None and isinstance(self.buffer.owner, pypto.AllocOp):
                self.buffer.owner.attributes[NAME] = StringAttr(name)

    @property
    def is_blank(self) -> bool:
        """Whether it was declared and has not been touched since."""
        return self.value is None and self.buffer is None and self.make_buffer is None

    @property
    def in_memory(self) -> bool:
        return self.value is None

    def __str__(self) -> str:
        return f"{show(self.shape)} {self.dtype}"

    def axis_name(self, axis: int) -> str:
        return f"axis {axis} of " + (repr(self.name) if self.name else f"the {self} tensor")

    def use(self) -> None:
        trace = current()
        trace.require_visible(self.scope, "tensor")
        self.root.last_used_in = self.last_used_in = trace.scope
        if self.objection is not None:
            raise self.objection

    # Reading

    def cells(self) -> SSAValue:
        """All the cells that exist, valid or not."""
        builder = self.trace.builder
        if self.value is None:
            return builder.view(self.memory(), None, self.shape)
        if self.trace.scope.loop_depth == self.scope.loop_depth:
            return self.value
        # A write further down this loop would reach here in the next iteration, so leave a place to redirect.
        zeros = builder.index_list([0] * self.rank)
        reread = builder.emit(pypto.SliceOp(self.value, zeros, builder.sizes(builder.extents(self.value))))
        self._rereads.append((self.trace.open_child(self.scope), reread))
        self.trace.rereads.append(reread)
        return reread.result

    def existing(self) -> Extents:
        return self.shape if self.value is None else self.trace.builder.extents(self.value)

    def read(self, extents: Sequence[Expr] | None = None, offsets: Sequence[Expr] | None = None) -> SSAValue:
        """A box of the cells that exist, by default the valid ones."""
        extents = self.valid if extents is None else extents
        if self.value is None:
            return self.trace.builder.view(self.memory(), offsets, extents)
        return self.trace.builder.slice(self.cells(), offsets or [0] * self.rank, extents)

    def read_later(self, extents: Extents) -> Callable[[], SSAValue]:
        """Put off reading at the current place until it is known to be needed."""
        builder = self.trace.builder
        if self.value is not None:
            cells = self.cells()
            return lambda: builder.slice(cells, [0] * len(extents), extents)
        if (make_buffer := self.make_buffer) is not None:
            return lambda: builder.view(make_buffer(), None, extents)
        buffer = self.memory()
        return lambda: builder.view(buffer, None, extents)

    def spilled(self) -> Storage:
        """The same contents in memory, where every cell of the shape exists. Those it lacked are poison."""
        if self.in_memory:
            return self
        copy = Storage(self.shape, self.dtype, self.name)
        copy.location, copy.valid = self.location, self.valid
        self.trace.builder.assemble(self.cells(), copy.memory())
        return copy

    # Buffers

    def memory(self) -> SSAValue:
        """The tensor's buffer. One that is made now goes in front of the loops and branches entered since."""
        if self.buffer is None:
            if self.root is not self:
                self.root.memory()
            elif self.make_buffer is not None:
                self.buffer = self.make_buffer()
            else:
                self._move_to_memory()
            for alias in self.aliases:
                if self.trace.scope.sees(alias.scope):
                    alias._move_to_memory()
        if self.buffer is None:
            self._move_to_memory()
        assert self.buffer is not None
        return self.buffer

    def _move_to_memory(self) -> None:
        trace, builder = self.trace, self.trace.builder
        location = trace.location
        trace.move_to(self.location)
        with trace.back_in(self.scope):
            if self.root is not self:
                buffer = builder.value(pypto.AliasOp(self.root.memory(), builder.sizes(self.shape), self.element))
            else:
                buffer = builder.alloc(self.shape, self.element, self.name)
                if self.value is not None:
                    builder.assemble(self.value, buffer)
        for scope, reread in self._rereads:
            if trace.scope.sees(scope):
                with builder.at(InsertPoint.before(reread)):
                    fresh = builder.view(buffer, None, builder.extents(reread.result))
                reread.operands[len(reread.sizes)] = fresh
        trace.move_to(location)
        self.buffer, self.value, self._rereads = buffer, None, []

    def alias(self, shape: Sequence[Index], dtype: DataType | None = None) -> Storage:
        """All of the tensor's bytes under another shape."""
        alias = Storage(shape, dtype or self.dtype, self.name)
        self._check_same_size(alias)
        alias.join_family(self)
        alias.memory()
        return alias

    def _check_same_size(self, alias: Storage) -> None:
        """Lowering turns an alias into addresses, so only an explicit check still compares run-time sizes."""
        old, new = product(self.shape), product(alias.shape)
        unit = "cells"
        if alias.dtype != self.dtype:
            old, new, unit = old * bytes_of(self.dtype), new * bytes_of(alias.dtype), "bytes"
        self.trace.check_range(0, new, old, f"the {unit} of the {self} tensor that is reshaped to {alias}")
        if not is_lenient():
            self.trace.check_range(0, old, new, f"the {unit} of the {alias} tensor that {self} is reshaped to")

    def join_family(self, other: Storage) -> None:
        self.root = other.root
        self.root.aliases.append(self)

    # Writing

    def writable(self) -> SSAValue:
        buffer = self.memory()
        self.root.note_write()
        for scope in self.trace.scope.outwards():
            scope.loads.clear()
        return buffer

    def note_write(self) -> None:
        self.was_written = True
        for twin in self.twins:
            if twin.is_parameter:
                raise CompileError(
                    f"whether this writes the parameter {twin.name!r} depends on a run-time branch or loop\n"
                    "Write to the parameter by its own name, inside the branch."
                )
            twin.objection = CompileError(
                f"this tensor may be the one that was written at {self.trace.location}, depending on a run-time "
                "branch or loop\nWrite through one name only, or take a copy with pypto.clone."
            )

    def write(self, source: Storage, offsets: Sequence[Expr], accumulate: bool = False) -> None:
        """Copy in the valid cells of `source`, as far as they fit."""
        extents = list(map(room, self.shape, offsets, source.valid))
        self.check_offsets(offsets, extents)
        value = source.read(extents)
        self.trace.builder.assemble(value, self.writable(), offsets, accumulate=accumulate)

    def check_offsets(self, offsets: Sequence[Expr], extents: Sequence[Expr]) -> None:
        for axis, offset in enumerate(offsets):
            if not offset.surely_at_least(0):
                size = extents[axis] * minimum(1, *extents[:axis], *extents[axis + 1 :])
                self.trace.check_range(offset, size, self.shape[axis], self.axis_name(axis))

    def become(self, source: Storage) -> None:
        """Take on the value of `source`. Only a tensor of the current scope that has no alias can."""
        self.value, self.buffer, self.make_buffer, self._rereads = source.cells(), None, None, []
        self.shape, self.valid, self.ends_with_source = source.shape, source.valid, source.ends_with_source
        self.dtype, self.element = source.dtype, source.element
        self.note_write()
        self.trace.scope.loads.clear()

    def set_valid(self, valid: Extents) -> None:
        if valid != self.valid and self.scope is not self.trace.scope:
            self.trace.part(Storages).valid_before[self.trace.scope].setdefault(self, self.valid)
        self.valid = valid

    # Scalars

    def load(self, offsets: Sequence[Expr]) -> Expr:
        trace, key = self.trace, (self, *offsets)
        if key not in trace.scope.loads:
            loaded = trace.builder.value(pypto.LoadOp(self.memory(), trace.builder.index_list(offsets)))
            loaded.name_hint = f"{self.name}_item" if loaded.is_valid_name(self.name) else "item"
            trace.scope.loads[key] = trace.adopt(trace.builder.indices.expr(loaded))
        return trace.scope.loads[key]

    def store(self, scalar: Expr, offsets: Sequence[Expr]) -> None:
        builder = self.trace.builder
        builder.emit(pypto.StoreOp(builder.index(scalar), self.writable(), builder.index_list(offsets)))
