"""Targets: presets, changed fields, and wrong ones."""

import pytest

from pypto.errors import PyptoError
from pypto.target import Target


def test_the_default_follows_the_environment(monkeypatch):
    monkeypatch.delenv("PYPTO_TARGET", raising=False)
    assert Target.get().capacity("vec") == 184 * 1024
    monkeypatch.setenv("PYPTO_TARGET", "a5")
    assert (Target.get().arch, Target.get("ascend910").arch) == ("a5", "a2a3")


@pytest.mark.parametrize(
    "field,value,error",
    [("vector_cores", 0, ValueError), ("vec_bytes", 1.5, TypeError), ("gm_rate", -1, ValueError), ("ub", 1, TypeError)],
)
def test_a_wrong_field_is_named(field, value, error):
    with pytest.raises(error, match=field) as caught:
        Target().replace(**{field: value})
    assert isinstance(caught.value, PyptoError)
