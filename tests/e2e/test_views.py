"""A profile as text, as a trace and as a page."""

import itertools
import json
import linecache
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from browser import CHROMIUM, browser
from jit_support import ANY, F32

import pypto
from pypto.tools.cli import main
from pypto.views.analysis import bottleneck_of, lines_of
from pypto.views.roofline import points_of

DOUBLE = Path(__file__).parents[1] / "programs/double.pto"
HOSTILE = """</script><img src=x onerror="document.title='run'"><!-- $data \x1b[2J"""


@pypto.jit
def product(a: ANY, b: ANY) -> ANY:
    return pypto.matmul(a, b, F32)


@pypto.jit
def shift(x: ANY) -> ANY:
    return x + 1.0


@pypto.jit
def waves(x: ANY) -> ANY:
    doubled = x * 2.0
    return pypto.sin(doubled)


def profile_of(kernel, *shapes, dtype=np.float32, **settings):
    arrays = [np.zeros(shape, dtype) for shape in shapes]
    return pypto.compile(kernel, *arrays, **settings).profile(*arrays)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """`double.pto` for 1000 elements, with markup in its name, its file's name and the line of its product."""
    path = tmp_path_factory.mktemp("views") / "<b>é.pto"
    text = DOUBLE.read_text().replace("@double", '@"<i>twice"')
    path.write_text(re.sub(r"pto.tmuls.*", lambda line: f"{line[0]} // {HOSTILE}", text), encoding="utf-8")
    return pypto.load(path).profile(np.zeros(1000, np.float32), np.zeros(1000, np.float32), 1000)


def instructions(path):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event["name"].startswith("pto.")]


def test_the_bottleneck_is_named():
    assert bottleneck_of(profile_of(shift, (8, 8))).name == "launching"
    assert bottleneck_of(profile_of(shift, (8192, 8192))).name == "HBM bandwidth"
    assert bottleneck_of(profile_of(waves, (2048, 2048))).name == "PIPE_V (vector)"
    assert bottleneck_of(profile_of(product, (3072, 3072), (3072, 3072))).name == "PIPE_M (cube)"
    x = np.zeros(100_000, np.float32)
    serial = bottleneck_of(pypto.load(DOUBLE, options={"depth": 1}).profile(x, x.copy(), len(x)))
    assert serial.name == "waiting" and "only 1 of 48 cores" in serial.explanation


def test_printing_quotes_the_costliest_line():
    profile = profile_of(waves, (2048, 2048))
    assert sum(line.share for line in lines_of(profile)) == pytest.approx(1)
    text = str(profile)
    number = re.search(r"Costliest lines:\n +\d\d%  test_views.py:(\d+)  PIPE_V +return pypto.sin\(doubled\)", text)[1]
    assert "pypto.sin" in linecache.getline(__file__, int(number))
    assert "not measurements" in text and f"{profile.cycles:,} cycles" in text and text.isascii()


def test_a_pickled_profile_keeps_all_but_its_timeline(hostile, tmp_path):
    for profile in (hostile, profile_of(product, (256, 64), (64, 256)), profile_of(waves, (64, 64))):
        copy = pickle.loads(pickle.dumps(profile))
        assert (copy, str(copy), list(points_of(copy))) == (profile, str(profile), list(points_of(profile)))
        with pytest.raises(pypto.PyptoError, match="has no timeline"):
            copy.save_trace(tmp_path / "trace.json")


def test_the_roofline_counts_a_multiply_add_as_two():
    profile = profile_of(product, (1024, 1024), (1024, 1024), dtype=np.float16)
    (point,) = points_of(profile)
    assert point.intensity == 2 * 1024**3 / ((2 + 2 + 4) * 1024**2)
    assert point.peak == pytest.approx(24 * 2 * 16**3 * 1.85e-3)
    assert point.rate == pytest.approx(2 * 1024**3 / profile.cycles * 1.85e-3, rel=1e-3)


def test_the_trace_has_every_instruction_at_its_line(hostile, tmp_path):
    hostile.save_trace(path := tmp_path / "trace.json")
    events = instructions(path)
    assert sorted(event["name"] for event in events) == ["pto.tload"] * 8 + ["pto.tmuls"] * 8 + ["pto.tstore"] * 8
    assert sum(event["args"].get("gm_bytes", 0) for event in events) == 8000
    assert {event["args"]["source"] for event in events} == {f"<b>é.pto:{line}" for line in (18, 19, 20)}
    assert max(event["ts"] + event["dur"] for event in events) == pytest.approx(hostile.cycles / 1850, abs=2e-3)
    for first, second in itertools.pairwise(events):
        assert first["tid"] != second["tid"] or round(first["ts"] + first["dur"], 3) <= second["ts"]
    assert "\x1b" not in str(hostile)


def test_a_limit_leaves_out_cores_before_time(tmp_path):
    profile, path = profile_of(waves, (2048, 2048)), tmp_path / "trace.json"
    for settings, count, note in [
        ({"limit": len(profile.trace) // 4}, None, r"only \d+ of the cores.$"),
        ({"limit": 10}, 10, "only the first 10 instructions"),
        ({"cores": ["vector 3"]}, np.sum(profile.trace.core == profile.trace.cores.index("vector 3")), "only 1 of"),
    ]:
        profile.save_trace(path, **settings)
        assert len(instructions(path)) == count if count else 0 < len(instructions(path)) <= settings["limit"]
        assert re.search(note, json.loads(path.read_text())["otherData"]["note"])
    with pytest.raises(ValueError, match="no core 'vector 48'"):
        profile.save_html(path, cores=["vector 48"])
    with pytest.raises(pypto.PyptoError, match="cannot write"):
        profile.save_html(tmp_path / "absent" / "page.html", limit=1)


def test_debug_mode_writes_the_trace_where_scripts_look(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pypto.jit(shift.function, debug_options={"runtime_debug_mode": 1})(np.zeros(64, np.float32))
    (path,) = tmp_path.glob("output/*/CostModelSimulationOutput/merged_swimlane.json")
    assert [event["name"] for event in instructions(path)] == ["pto.tload", "pto.tadds", "pto.tstore"]


def test_the_command(tmp_path, capsys):
    page, trace = tmp_path / "page.html", tmp_path / "trace.json"
    assert main(["profile", str(DOUBLE), "n=256", "--html", str(page), "--trace", str(trace)]) == 0
    assert "bottleneck" in capsys.readouterr().out and len(instructions(trace)) == 6
    assert "<h1>double</h1>" in page.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def tab():
    if CHROMIUM is None:
        pytest.skip("there is no Chromium")
    with browser() as tab:
        yield tab


def assert_quiet_and_offline(tab):
    assert not tab.seen("Runtime.exceptionThrown", "Log.entryAdded")
    assert len(tab.seen("Network.requestWillBeSent")) == 1


def test_the_page_hovers_zooms_and_keeps_text_as_text(hostile, tab, tmp_path):
    hostile.save_html(tmp_path / "page.html")
    tab.open(tmp_path / "page.html", height=1600)
    trace = hostile.trace
    row = next(row for row, site in enumerate(trace.site) if hostile.sites[site].name == "pto.tmuls")
    time = (trace.start[row] + trace.end[row]) / 2
    x, y = tab.point_at(0, -2, time)

    tab.mouse("mouseWheel", x, y, deltaX=0, deltaY=-800)
    start, end = tab.evaluate("[view.from, view.to]")
    assert start < time < end and end - start < hostile.cycles / 4
    x, y = tab.point_at(0, -2, time)
    tab.mouse("mouseMoved", x, y)
    tip = tab.evaluate("byId('tip').innerText")
    assert "tmuls on PIPE_V, at <b>é.pto:19" in tip and "</script><img src=x" in tip and "writes " in tip
    pixel = f"""{{
        const {{ canvas }} = charts[0], box = canvas.getBoundingClientRect();
        [...canvas.getContext("2d").getImageData({x} - box.left, {y - 8} - box.top, 1, 1).data];
    }}"""
    assert tab.evaluate(pixel) == [0x17, 0xA0, 0x7A, 255], "the colour of the third costliest line"

    tab.mouse("mousePressed", x, y, button="left", buttons=1)
    tab.mouse("mouseMoved", x - 200, y, button="left", buttons=1)
    tab.mouse("mouseReleased", x - 200, y, button="left")
    assert tab.evaluate("view.from") > start
    tab.evaluate("document.querySelector('[data-key=\"0\"]').click()")
    assert tab.evaluate("[view.from, view.to]") == [0, hostile.cycles]

    in_buffers = tab.evaluate(f"charts[1].bands.at(-1).at({time}, MEMORY - 8.5, 0)[0][1]")
    assert re.search(r"512 B at [\d,]+ in UB", in_buffers)
    assert tab.evaluate("[document.title, document.querySelectorAll('img, i').length]") == [
        "<i>twice: modelled profile",
        0,
    ]
    assert_quiet_and_offline(tab)


def test_the_page_of_a_run_that_does_nothing(tab, tmp_path):
    profile = pypto.load(DOUBLE).profile(np.zeros(8, np.float32), np.zeros(8, np.float32), 0)
    profile.save_html(tmp_path / "page.html")
    tab.open(tmp_path / "page.html")
    assert "no arithmetic" in tab.evaluate("document.body.innerText") and "launch" in str(profile)
    assert_quiet_and_offline(tab)


@pytest.mark.slow
def test_the_page_draws_a_million_instructions_by_the_pixel(tab, tmp_path):
    x = np.zeros(128 * 340_000, np.float32)
    pypto.load(DOUBLE).profile(x, x.copy(), len(x)).save_html(path := tmp_path / "page.html")
    tab.open(path, height=1600)
    assert tab.evaluate("state.trace.start.length") == 1_020_000 and path.stat().st_size < 3_000_000
    count = "{let n = 0; for (const {spans} of data.groups[0][0].lanes) spans.each(view, 1000, () => n++); n}"
    assert 3000 <= tab.evaluate(count) <= 6000
    assert_quiet_and_offline(tab)
