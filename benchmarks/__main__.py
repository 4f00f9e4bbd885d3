"""Run the benchmarks that the manual marks, each in a new process, and perhaps write their tables there."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))
MARKED = re.compile(r"<!-- ((\w+)\.\w+) -->\n(.*?)<!-- end -->", re.DOTALL)


def output_of(name: str, folder: Path, repeats: int) -> str:
    module, function = name.split(".")
    script = (
        "import pathlib, sys; from benchmarks.harness import Bench; "
        f"from benchmarks.{module} import {function} as run; run(Bench(pathlib.Path(sys.argv[1]), {repeats}))"
    )
    lines = []
    with subprocess.Popen(
        [sys.executable, "-uc", script, folder], cwd=ROOT, stdout=subprocess.PIPE, text=True
    ) as run:
        for line in run.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    if run.returncode:
        sys.exit(f"{name} failed.")
    return "".join(lines).strip()


def main() -> None:
    marks = [(page, found) for page in PAGES for found in MARKED.finditer(page.read_text(encoding="utf-8"))]
    choices = sorted({name for page, found in marks for name in (page.stem, found[1], found[2])})
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds yardstick.py and data/")
    parser.add_argument("names", nargs="*", choices=choices, metavar="name", help=", ".join(choices))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="put each table in its page")
    options = parser.parse_args()
    for page, found in marks:
        if {page.stem, found[1], found[2]} & set(options.names or ["performance"]):
            print(f"\n## {found[1]}\n", flush=True)
            table = output_of(found[1], options.folder.resolve(), options.repeats)
            if options.write:
                marked = f"<!-- {found[1]} -->\n\n{table}\n\n<!-- end -->"
                page.write_text(page.read_text(encoding="utf-8").replace(found[0], marked), encoding="utf-8")


if __name__ == "__main__":
    main()
