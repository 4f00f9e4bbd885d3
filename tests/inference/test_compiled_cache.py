"""Compiled kernels outlive an upgrade on disk."""

import subprocess
import sys

SCRIPT = """
from typing import NamedTuple
from inference.base.compiled import kernel

class {0}(NamedTuple):
    x: int

@kernel
def twice(pair):
    return 2 * pair.x
"""


def test_a_cache_that_names_a_type_that_is_gone_is_dropped(tmp_path):
    for name in ("Before", "Afterwards"):
        (tmp_path / "upgraded.py").write_text(SCRIPT.format(name))
        code = f"import sys; sys.path.append(sys.argv[1]); from upgraded import *; print(twice({name}(2)))"
        assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "4\n"
        assert list(tmp_path.rglob("*.nbi"))
