"""python -m benchmarks.learning --data DIRECTORY [PART...]"""

import argparse
from pathlib import Path

from benchmarks.learning import accuracy, rates, scale, serving, speed

PARTS = {"speed": speed, "accuracy": accuracy, "scale": scale, "serving": serving, "rates": rates}

parser = argparse.ArgumentParser(description="Benchmarks of the kernel models.")
parser.add_argument("--data", type=Path, required=True, help="directory of the UCI tables, as NAME.csv.gz")
parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"unknown part {unknown.pop()!r}")
for name in arguments.parts:
    print(f"\n### {name}\n\n{PARTS[name].__doc__}\n", flush=True)
    PARTS[name].main(arguments.data)
