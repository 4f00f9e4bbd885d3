"""Run the course: `python scripts/run_notebooks.py [--write] [NOTEBOOK ...]`.

A notebook fails if a cell or a solution raises or prints a warning. With `--write`, its outputs are stored.
"""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

SOLUTION = re.compile(r"<summary>Solution</summary>\s*```python\n(.*?)```", re.DOTALL)
COURSE = Path(__file__).parents[1] / "notebooks"


def executed(path: Path) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    n_cells = len(notebook.cells)
    prose = "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    notebook.cells += map(nbformat.v4.new_code_cell, SOLUTION.findall(prose))
    with tempfile.TemporaryDirectory() as folder:
        where = {"metadata": {"path": folder}}
        NotebookClient(
            notebook, timeout=900, record_timing=False, coalesce_streams=True, resources=where
        ).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # A finished progress bar is an empty display.
            cell.outputs = [output for output in cell.outputs if output.get("data") != {"text/plain": ""}]
            if stray := [output.text for output in cell.outputs if output.get("name") == "stderr"]:
                sys.exit(f"{path.name} printed a warning in\n{cell.source}\n{''.join(stray)}")
    del notebook.cells[n_cells:]
    return notebook


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, default=sorted(COURSE.glob("*.ipynb")))
    parser.add_argument("--write", action="store_true", help="store the outputs")
    options = parser.parse_args()
    for path in options.notebooks:
        began, notebook = time.perf_counter(), executed(path)
        print(f"{path.name}: {time.perf_counter() - began:.0f} s", flush=True)
        if options.write:
            nbformat.write(notebook, path)


if __name__ == "__main__":
    main()
