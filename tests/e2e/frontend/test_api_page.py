import runpy
from pathlib import Path


def test_the_api_page_is_current_and_complete():
    script = runpy.run_path(str(Path(__file__).parents[3] / "docs/generate_api.py"))
    page = script["page"]()
    assert script["PAGE"].read_text(encoding="utf-8") == page, "run python docs/generate_api.py"
    assert not [name for name in script["functions"]() if f"`{name}(" not in page], "add its module to SECTIONS"
