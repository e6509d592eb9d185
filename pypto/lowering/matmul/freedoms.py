"""The options of the passes that choose, or cost, a matmul's schedule."""

from dataclasses import dataclass, fields

from xdsl.passes import ModulePass


@dataclass(frozen=True)
class Freedoms:
    """What the compiler may do of its own accord. What the user chose stands."""

    tile_search: bool = True
    """Without it, a tile is as large as L0C holds."""
    l1_panels: bool = True
    """Without them, each step is loaded by itself."""
    swizzle: bool = True
    """Without it, tiles are taken row by row."""
    resident: bool = True
    """Without it, each tile loads both of its factors."""
    unit_flag: bool = True
    """Without it, ordinary flags order products and stores."""
    rotate_k: bool = True
    """Without it, every tile sums K from its start."""


@dataclass(frozen=True)
class SchedulingPass(ModulePass, Freedoms):
    """A pass that takes them as its options."""

    @property
    def freedoms(self) -> Freedoms:
        """Without the pass's other options, so that all the passes share the search's cache."""
        return Freedoms(**{field.name: getattr(self, field.name) for field in fields(Freedoms)})
