import runpy
from pathlib import Path


def test_the_table_of_strategies_is_current():
    script = runpy.run_path(str(Path(__file__).parents[3] / "docs/generate_strategies.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run python docs/generate_strategies.py"
