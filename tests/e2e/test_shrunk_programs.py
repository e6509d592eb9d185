"""Programs that `tensor_fuzz` once found to fail, made as small as they would go."""

import numpy as np
from jit_support import I32, check, count, ints

import pypto


def test_a_bias_of_run_time_width_is_folded_into_a_product():
    def body(a, b, bias, n):
        narrow = pypto.view(b, [32, 16], [0, 0], valid_shape=[32, n[0]])
        return pypto.sum(pypto.matmul(a, narrow, I32, extend_params={"bias_tensor": bias}), 1)

    a, b, bias = count(16, 32, dtype=np.int8), count(32, 16, dtype=np.int8), count(1, 16, dtype=np.int32)
    check(body, [a, b, bias, ints(5)], (a.astype(np.int32) @ b + bias)[:, :5].sum(1, dtype=np.int32))
