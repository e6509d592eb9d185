"""Installs the committed project as a wheel and from a git URL, with and without `native`, and runs `job.py` on each.

python tests/installation [--oldest] [PYTHON ...]
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from itertools import product
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
_LEFT_OUT = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "PYPTO_")


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_LEFT_OUT)}
    environment |= {"PYPTO_CACHE_DIR": str(Path(cwd, "cache")), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(done.args)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def lowest_versions(project):
    requirements = [*project["dependencies"], *project["optional-dependencies"]["native"]]
    return ["==".join(re.match(r"([\w-]+)>=([\d.]+)", requirement).groups()) for requirement in requirements]


def check(python, sources, folder, pins):
    """One environment serves every way, so those without the extra come first."""
    run(python, "-m", "venv", folder / "venv", cwd=folder.parent)
    python = folder / "venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    pip = python, "-m", "pip"
    (folder / "pins.txt").write_text("\n".join(pins))
    shutil.copy(HERE / "job.py", folder)
    for extra, (way, url) in product(("", "[native]"), sources.items()):
        run(*pip, "install", "--no-compile", "-c", "pins.txt", f"pypto-xdsl{extra} @ {url}", cwd=folder)
        report = run(python, "-W", "error", "job.py", folder.parent / "files.txt", extra, cwd=folder)
        print(f"ok: {way}{extra} on {report.splitlines()[-1]}", flush=True)
        run(*pip, "uninstall", "--yes", "pypto-xdsl", cwd=folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pythons", nargs="*", metavar="PYTHON", default=[sys.executable])
    parser.add_argument("--oldest", action="store_true", help="take the lowest version allowed of each dependency")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work, clone = Path(name), Path(name, "clone")
        run("git", "clone", "--quiet", ROOT, clone, cwd=work)
        (work / "files.txt").write_text(run("git", "-C", clone, "ls-files", "pypto", cwd=work))
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", work, clone, cwd=work)
        # Older releases of pip take no URL without a host.
        url = clone.as_uri().replace("file://", "git+file://localhost", 1)
        sources = {"wheel": next(work.glob("*.whl")).as_uri(), "git": url}
        project = tomllib.loads((clone / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        for number, python in enumerate(options.pythons):
            (folder := work / str(number)).mkdir()
            found = os.path.abspath(shutil.which(python) or python)
            check(found, sources, folder, lowest_versions(project) if options.oldest else [])


if __name__ == "__main__":
    main()
