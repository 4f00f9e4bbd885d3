import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Bench, hardware

NAMES = [
    *(
        "gibbs_throughput",
        "gibbs_race",
        "svi_race",
        "nuts",
        "memory",
        "priors",
        "text_zoo",
        "model_comparison",
    ),
    *("network_queries", "network_search", "network_learning", "classification"),
]

parser = argparse.ArgumentParser(
    prog="python -m benchmarks", description="Print the tables of docs/performance.md."
)
parser.add_argument("folder", type=Path, help="holds yardstick.py and data/corpora")
parser.add_argument("names", nargs="*", choices=NAMES, help="all by default")
parser.add_argument("--repeats", type=int, default=3)
options = parser.parse_args()

print(hardware(), flush=True)
for name in options.names or NAMES:
    print(f"\n## {name}\n", flush=True)
    import_module(f"benchmarks.{name}").run(Bench(options.folder, options.repeats))
