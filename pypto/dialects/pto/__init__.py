"""The tile-level dialect: the PTO instruction set of Ascend NPUs, in the syntax of its assembler."""

from xdsl.ir import Attribute, Dialect, Operation

from pypto.dialects.pto.arrays import *
from pypto.dialects.pto.attributes import *
from pypto.dialects.pto.attributes import PRECISION_ATTRS
from pypto.dialects.pto.bitwise import *
from pypto.dialects.pto.broadcast import *
from pypto.dialects.pto.checks import constant_of as constant_of
from pypto.dialects.pto.context import *
from pypto.dialects.pto.convert import *
from pypto.dialects.pto.cores import *
from pypto.dialects.pto.cost import *
from pypto.dialects.pto.debug import *
from pypto.dialects.pto.elementwise import *
from pypto.dialects.pto.fifo import *
from pypto.dialects.pto.fill import *
from pypto.dialects.pto.instruction import *
from pypto.dialects.pto.matmul import *
from pypto.dialects.pto.permute import *
from pypto.dialects.pto.reduce import *
from pypto.dialects.pto.scalar import *
from pypto.dialects.pto.select import *
from pypto.dialects.pto.slots import *
from pypto.dialects.pto.sort import *
from pypto.dialects.pto.special import *
from pypto.dialects.pto.sync import *
from pypto.dialects.pto.tiles import *
from pypto.dialects.pto.transfer import *
from pypto.dialects.pto.types import *
from pypto.dialects.pto.views import *

_DEFINITIONS = [
    cls for cls in tuple(globals().values()) if isinstance(cls, type) and str(vars(cls).get("name")).startswith("pto.")
]

PTO = Dialect(
    "pto",
    [cls for cls in _DEFINITIONS if issubclass(cls, Operation)],
    [cls for cls in _DEFINITIONS if issubclass(cls, Attribute)] + PRECISION_ATTRS,
)
