"""Seeded random tile programs without sync, each with a NumPy model of what it computes."""

import random

import numpy as np

WIDTH = 16
CELLS = 40 * WIDTH
"""The length of each of the three arrays: an input and two that are read and written."""
SCALARS = 4
"""How many trip counts and conditions a program takes."""

_HEADER = f"""
!tile = !pto.tile_buf<vec, 1x{WIDTH}xf32>
!wide = !pto.tile_buf<vec, 1x{2 * WIDTH}xf32>
!view = !pto.tensor_view<?x?xf32>
func.func @kernel(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %z: !pto.ptr<f32>,
    {", ".join(f"%n{i}: index" for i in range(SCALARS))}) attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{
"""
_BINARY = {"tadd": np.add, "tsub": np.subtract, "tmax": np.maximum}


class TileProgram:
    """`text` is the program, and calling this does to NumPy arrays what it should do.

    With `slots`, tiles have explicit addresses among that many, so that several share their bytes. With `stages`,
    the loops and branches mostly hold short runs that load, compute and store, as generated code does.
    """

    def __init__(self, seed, statements=12, slots=0, depth=3, stages=False):
        self._random, self._stages = random.Random(seed), stages
        self._slots, self._lines, self._count, self._constants = slots, [], 0, {0, 1, CELLS}
        self._model = self._block(statements, depth, [], [], [])[0]
        constants = [f"%c{n} = arith.constant {n} : index" for n in sorted(self._constants)]
        addresses = [f"%at{n} = arith.constant {4 * WIDTH * n} : i64" for n in range(slots)]
        views = [
            f"%v{p} = pto.make_tensor_view %{p}, shape = [%c1, %c{CELLS}], strides = [%c{CELLS}, %c1] : !view"
            for p in "xyz"
        ]
        self.text = _HEADER + "\n".join([*constants, *addresses, *views, *self._lines, "return", "}"])

    def arguments(self, scalars):
        return [*np.random.default_rng(0).integers(-9, 9, (3, CELLS)).astype(np.float32), *scalars]

    def __call__(self, x, y, z, *scalars):
        state = {"x": x, "y": y, "z": z, "chip": np.zeros(WIDTH * (self._slots + 1), np.float32)}
        _run(self._model, state | {f"%n{i}": n for i, n in enumerate(scalars)})

    def _name(self, prefix):
        self._count += 1
        return f"%{prefix}{self._count}"

    def _constant(self, value):
        self._constants.add(value)
        return f"%c{value}"

    def _block(self, statements, depth, tiles, writable, loops):
        """`tiles` can be read here, and `writable` overwritten. Gives the model and the readable tiles."""
        scope = _Scope(depth, list(tiles), list(writable), loops, [])
        kinds = [self._load] * 4 + [self._compute] * 4 + [self._store] * 3 + [self._element, self._alias]
        kinds += [self._loop, self._loop, self._branch] if depth else []
        if self._stages:
            kinds = [self._loop, self._loop, self._branch, self._stage] if depth else [self._stage]
            statements = -(-statements // (2 if depth else 4))
        for _ in range(statements):
            (self._random.choice(kinds) if scope.tiles else self._load)(scope)
        if scope.tiles:
            self._store(scope)
        return scope.model, scope.tiles

    def _declare(self, scope, type="!tile", width=WIDTH):
        tile = self._name("t")
        slot = self._random.randrange(self._slots) if self._slots else None
        self._lines.append(f"{tile} = pto.alloc_tile {'' if slot is None else f'addr = %at{slot}'} : {type}")
        if slot is None:
            scope.do(lambda s: s.update({tile: np.full(width, np.nan, np.float32)}))
        else:
            scope.do(lambda s: s.update({tile: s["chip"][slot * WIDTH :][:width]}))
        return tile

    def _destination(self, scope):
        if scope.writable and self._random.random() < 0.3:
            return self._random.choice(scope.writable)
        tile = self._declare(scope)
        scope.tiles.append(tile)
        if self._random.random() < 0.5:
            scope.writable.append(tile)
        return tile

    def _window(self, scope, arrays, width=WIDTH):
        """The text of a window, which may move with a loop, and a function that gives it in the model."""
        array, first = self._random.choice(arrays), self._random.randrange(24) * WIDTH // 2
        index = self._random.choice([*scope.loops, None])
        offset, window = self._constant(first), self._name("w")
        if index:
            scaled, start, offset = self._name("s"), offset, self._name("o")
            self._lines.append(f"{scaled} = arith.muli {index}, {self._constant(WIDTH)} : index")
            self._lines.append(f"{offset} = arith.addi {scaled}, {start} : index")
        type = f"!pto.partition_tensor_view<1x{width}xf32>"
        self._lines.append(
            f"{window} = pto.partition_view %v{array}, offsets = [%c0, {offset}], "
            f"sizes = [%c1, {self._constant(width)}] : !view -> {type}"
        )
        return f"{window} : {type}", lambda s: s[array][first + (s[index] * WIDTH if index else 0) :][:width]

    def _load(self, scope):
        window, cells = self._window(scope, "xxxyz")
        tile = self._destination(scope)
        self._lines.append(f"pto.tload ins({window}) outs({tile} : !tile)")
        scope.do(lambda s: np.copyto(s[tile], cells(s)))

    def _store(self, scope):
        (window, cells), tile = self._window(scope, "yz"), self._recent(scope.tiles)
        self._lines.append(f"pto.tstore ins({tile} : !tile) outs({window})")
        scope.do(lambda s: np.copyto(cells(s), s[tile]))

    def _recent(self, tiles):
        return self._random.choice(tiles[-3:] if self._random.random() < 0.7 else tiles)

    def _compute(self, scope):
        a, b, name = self._recent(scope.tiles), self._recent(scope.tiles), self._random.choice(list(_BINARY))
        tile = self._destination(scope)
        self._lines.append(f"pto.{name} ins({a}, {b} : !tile, !tile) outs({tile} : !tile)")
        scope.do(lambda s: _BINARY[name](s[a], s[b], out=s[tile]))

    def _stage(self, scope):
        for statement in (self._load, self._load, self._compute, self._store):
            statement(scope)

    def _element(self, scope):
        if scope.writable:
            source, tile, value = self._recent(scope.tiles), self._random.choice(scope.writable), self._name("e")
            self._lines.append(f"{value} = pto.tgetval ins({source}, %c1 : !tile, index) outs : f32")
            self._lines.append(f"pto.tsetval ins(%c0, {value} : index, f32) outs({tile} : !tile)")
            scope.do(lambda s: np.copyto(s[tile][:1], s[source][1]))

    def _alias(self, scope):
        """Load a wide tile, and go on with its halves."""
        window, cells = self._window(scope, "xy", 2 * WIDTH)
        wide = self._declare(scope, "!wide", 2 * WIDTH)
        self._lines.append(f"pto.tload ins({window}) outs({wide} : !wide)")
        low, high = self._name("t"), self._name("t")
        self._lines.append(f"{low} = pto.treshape {wide} : !wide -> !tile")
        self._lines.append(f"{high} = pto.subset {wide}[%c0, {self._constant(WIDTH)}] sizes [1, {WIDTH}] : !wide")
        scope.do(lambda s: (np.copyto(s[wide], cells(s)), s.update({low: s[wide][:WIDTH], high: s[wide][WIDTH:]})))
        scope.tiles += [low, high]

    def _inner(self, scope, tiles=(), loops=()):
        size = self._random.randint(1, 7)
        return self._block(size, scope.depth - 1, [*scope.tiles, *tiles], scope.writable, [*scope.loops, *loops])

    def _yield(self, tiles, writable, count):
        """Yielded tiles are read-only, as in the output of compilers that treat tiles as values."""
        chosen = [self._recent([tile for tile in tiles if tile not in writable]) for _ in range(count)]
        if chosen:
            self._lines.append(f"scf.yield {', '.join(chosen)} : {', '.join(['!tile'] * count)}")
        return chosen

    def _results(self, scope):
        frozen = [tile for tile in scope.tiles if tile not in scope.writable]
        results = [self._name("t") for _ in range(self._random.choice([0, 0, 1, 2]) if frozen else 0)]
        types = f" -> ({', '.join(['!tile'] * len(results))})" if results else ""
        return results, f"{', '.join(results)} = " if results else "", types, frozen

    def _loop(self, scope):
        results, assign, types, frozen = self._results(scope)
        index, carried = self._name("i"), [self._name("t") for _ in results]
        initial = [self._recent(frozen) for _ in results]
        bound = self._random.choice([self._random.randrange(5), f"%n{self._random.randrange(SCALARS)}"])
        pairs = ", ".join(f"{name} = {tile}" for name, tile in zip(carried, initial, strict=True))
        stop = bound if isinstance(bound, str) else self._constant(bound)
        self._lines.append(
            f"{assign}scf.for {index} = %c0 to {stop} step %c1 {pairs and f'iter_args({pairs})'}{types} {{"
        )
        model, tiles = self._inner(scope, carried, [index])
        yielded = self._yield(tiles, scope.writable, len(results))
        self._lines.append("}")

        def run(s):
            values = [s[tile] for tile in initial]
            for trip in range(s.get(bound, bound)):
                s[index] = trip
                s.update(zip(carried, values, strict=True))
                _run(model, s)
                values = [s[tile] for tile in yielded]
            s.update(zip(results, values, strict=True))

        scope.do(run)
        scope.tiles += results

    def _branch(self, scope):
        results, assign, types, _ = self._results(scope)
        condition, limit = self._name("b"), self._random.randint(1, 3)
        subject = self._random.choice([*scope.loops, f"%n{self._random.randrange(SCALARS)}"])
        self._lines.append(f"{condition} = arith.cmpi slt, {subject}, {self._constant(limit)} : index")
        arms = []
        for opening in (f"{assign}scf.if {condition}{types} {{", "} else {")[
            : 2 if results else self._random.randint(1, 2)
        ]:
            self._lines.append(opening)
            model, tiles = self._inner(scope)
            arms.append((model, self._yield(tiles, scope.writable, len(results))))
        self._lines.append("}")

        def run(s):
            model, yielded = [*arms, ([], [])][s[subject] >= limit]
            _run(model, s)
            s.update(zip(results, [s[tile] for tile in yielded], strict=True))

        scope.do(run)
        scope.tiles += results


class _Scope:
    def __init__(self, depth, tiles, writable, loops, model):
        self.depth, self.tiles, self.writable, self.loops, self.model = depth, tiles, writable, loops, model
        self.do = model.append


def _run(model, state):
    for action in model:
        action(state)
