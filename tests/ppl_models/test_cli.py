import re
import subprocess
import sys

from ppl_models.cli import main


def test_demo_prints_readable_topics_and_a_row_for_each_method(capsys):
    assert main(["demo"]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"army.*navy|navy.*army", printed)
    scores = dict(re.findall(r"^(Gibbs|SVI|NUTS) +[\d.]+ +([\d.]+)", printed, re.MULTILINE))
    assert list(scores) == ["Gibbs", "SVI", "NUTS"]
    assert all(100 < float(score) < 190 for score in scores.values()), "200 words guessed evenly score 200"


def test_importing_the_package_loads_no_heavy_library():
    script = (
        "import sys, ppl_models; ppl_models.Gibbs(); assert not {'jax', 'numba', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
