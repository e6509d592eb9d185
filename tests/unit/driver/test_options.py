import numpy as np
import pytest

import pypto

X = np.linspace(0, 1, 4096 * 64, dtype=np.float32).reshape(4096, 64)


def chain(x: pypto.Tensor(), out: pypto.Tensor()):
    out[:] = pypto.exp(x) + 1.0


def compiled(kernel=chain, **options):
    return pypto.compile(kernel, X, np.empty_like(X), options=options)


def traffic(kernel):
    return kernel.profile(X, np.empty_like(X)).gm_bytes


def test_an_option_reaches_its_pass():
    assert traffic(compiled(fusion=False)) == 2 * traffic(compiled())


def test_options_travel_in_the_text():
    assert traffic(pypto.compile(compiled(fusion=False).ir("pypto"))) == 4 * X.nbytes


def test_pass_options_may_mix_ours_with_the_vendors_and_compile_overrides_them():
    kernel = pypto.jit(chain, pass_options={"fusion": False, "cube_l1_reuse_mode": 2})
    assert traffic(compiled(kernel)) == 4 * X.nbytes
    assert traffic(compiled(kernel, fusion=True)) == 2 * X.nbytes


@pytest.mark.parametrize(
    "options,message", [({"fussion": False}, "unknown option 'fussion'"), ({"fusion": "no"}, "fusion must be bool")]
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(pypto.PyptoError, match=message):
        compiled(**options)
