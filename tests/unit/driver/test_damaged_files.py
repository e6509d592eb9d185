"""A quick run of the parsers' fuzzer, and the kinds of fault that long runs have found."""

import signal

import pytest
from parser_fuzz import FORMATS, fuzz

import pypto


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="the fuzzer limits time by signals")
@pytest.mark.parametrize("name", FORMATS)
def test_damage_gives_a_result_or_a_located_error(name, tmp_path):
    counts, faults = fuzz(name, range(40), tmp_path)
    assert not faults, "\n\n".join(faults)
    assert counts["result"] and counts["refusal"]


@pytest.mark.parametrize(
    "text,message",
    [
        ("%c = arith.constant 0 : index", "<text>:1:1: there is no function to run"),
        ('"func.func"() <{sym_name = "f", function_type = () -> (), sym_visibility = "x"}> ({}) : () -> ()', "public"),
        ("# ", "<text>:1:1: a name must follow #"),
    ],
)
def test_faults_once_found(text, message):
    with pytest.raises(pypto.CompileError, match=message):
        pypto.compile(text)
