"""The named choices that ops and options take."""

from enum import IntEnum

RunMode = IntEnum("RunMode", "NPU SIM", start=0)
CastMode = IntEnum("CastMode", "CAST_NONE CAST_RINT CAST_ROUND CAST_FLOOR CAST_CEIL CAST_TRUNC CAST_ODD", start=0)
SaturationMode = IntEnum("SaturationMode", "OFF ON", start=0)
TileOpFormat = IntEnum("TileOpFormat", "TILEOP_ND TILEOP_NZ", start=0)
PrecisionType = IntEnum("PrecisionType", "INTRINSIC HIGH_PRECISION", start=0)
ReLuType = IntEnum("ReLuType", "NO_RELU RELU", start=0)
CachePolicy = IntEnum("CachePolicy", "PREFETCH NONE_CACHEABLE", start=0)
TransMode = IntEnum("TransMode", "CAST_NONE CAST_RINT CAST_ROUND", start=0)
TopKAlgo = IntEnum("TopKAlgo", "MERGE_SORT RADIX_SELECT", start=0)
ScatterMode = IntEnum("ScatterMode", "NONE ADD MULTIPLY", start=0)
OpType = IntEnum("OpType", "EQ NE LT LE GT GE", start=0)
OutType = IntEnum("OutType", "BOOL BIT", start=0)
ReduceMode = IntEnum("ReduceMode", "ATOMIC_ADD", start=0)
CompStage = IntEnum(
    "CompStage", "ALL_COMPLETE TENSOR_GRAPH TILE_GRAPH EXECUTE_GRAPH CODEGEN_INSTRUCTION CODEGEN_BINARY", start=0
)
StatusType = IntEnum("StatusType", {"DYNAMIC": -1, "STATIC": -2})

DYNAMIC = DYN = StatusType.DYNAMIC
STATIC = StatusType.STATIC
