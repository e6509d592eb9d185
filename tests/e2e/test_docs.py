"""The examples in the README and the docs run, and their links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

import pypto
from pypto.lowering.pipeline import OPTIONS, PASSES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return list(re.finditer(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8")))


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=lambda p: p.name)


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    # Kernels are rewritten from their source, so the examples go in a file, each at its line in the page.
    script = ""
    for block in blocks(page, "python"):
        script += "\n" * (block.string.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    path = tmp_path / f"{page.stem}.py"
    path.write_text(script, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    assert "pypto" in {
        getattr(value, "__module__", name).partition(".")[0] for name, value in runpy.run_path(str(path)).items()
    }


@pages_with("mlir")
def test_ir_examples_compile(page):
    for block in blocks(page, "mlir"):
        if "func.func" in block[1]:
            assert "pto.tstore" in pypto.compile(block[1]).ir("pto")


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each link within the project."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [(file.name, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)] == []


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert {page.resolve() for page in others} <= {file for file, _ in links(readme)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_are_named_exist(page):
    named = re.findall(r"`([\w/]+/\w+\.(?:py|mlir|pto|hpp))`", prose(page))
    assert [name for name in named if not (ROOT / name).exists() and not any((ROOT / "pypto").rglob(name))] == []


def test_the_table_of_passes_is_the_pipeline():
    rows = re.findall(r"(?m)^\| (`p\w*to-.*?) \|.*\|(.*)\|$", prose(ROOT / "docs/passes.md"))
    names, options = (re.findall(r"`(.*?)`", "".join(column)) for column in zip(*rows, strict=True))
    assert [*names, "pypto-pipeline"] == list(PASSES)
    assert sorted(options) == sorted(OPTIONS)


def test_the_first_example_reports_its_result_and_pipe_use(capsys):
    runpy.run_path(str(ROOT / "examples" / "softmax.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "matches NumPy" in printed and "PIPE_V" in printed
