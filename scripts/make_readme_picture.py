"""Write docs/three-methods.png by running the README's example, whose last line draws it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]

if __name__ == "__main__":
    example = re.findall(r"```python\n(.*?)\n```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[0]
    steps, _, drawing = example.rpartition("\n")
    names: dict = {}
    exec(steps, names)
    eval(drawing, names).savefig(ROOT / "docs" / "three-methods.png", dpi=110)
