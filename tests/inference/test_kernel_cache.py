import shutil
import subprocess
import sys

from inference.base import compiled

KERNEL = """
from inference.base.compiled import kernel
from inference.helper import shifted

@kernel
def answer():
    return shifted(1)
"""
HELPER = """
from inference.base.compiled import inlined
from inference.constants import SHIFT

@inlined
def shifted(x):
    return x + SHIFT
"""


def test_a_cached_kernel_follows_a_constant_that_its_helper_imports(tmp_path):
    package = tmp_path / "inference"
    (package / "base").mkdir(parents=True)
    shutil.copy(compiled.__file__, package / "base")
    for name, source in {"__init__": "", "kernels": KERNEL, "helper": HELPER}.items():
        (package / f"{name}.py").write_text(source)

    def answer(shift):
        (package / "constants.py").write_text(f"SHIFT = {shift}")
        script = (
            "from inference.kernels import answer; print(answer(), sum(answer.stats.cache_hits.values()))"
        )
        return subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path, text=True).split()

    assert [answer(1), answer(1), answer(20)] == [["2", "0"], ["2", "1"], ["21", "0"]]
