"""What the operators along one axis share."""

from operator_cases import BF16, F16, F32

SMALL = [(144, 1280), (1008, 1280), (1008, 2304), (2032, 2304), (784, 3840), (4080, 1536)]
LARGE = [
    ((16384, 1024), -1, F32),
    ((8192, 4096), -1, F16),
    ((8192, 7168), -1, BF16),
    ((262144, 128), -1, F16),
    ((1048576, 16), -1, F32),
    ((128, 131072), -1, F32),
    ((4096, 4096), 0, F32),
    ((64, 262144), 0, F32),
    ((262144, 64), 0, F32),
    ((32, 512, 2048), 1, F16),
    ((4096, 256, 16), 1, F32),
]
"""Shape, axis and dtype of inputs of 64 MB and up."""


def label(shape, dim, dtype):
    return f"{'x'.join(map(str, shape))} {dtype.__name__}, dim {dim}"


def along(vector, src, dim, otherwise):
    """`vector` laid along one axis of `src`."""
    return otherwise if vector is None else vector.reshape(-1, *[1] * (src.ndim - 1 - dim % src.ndim))
