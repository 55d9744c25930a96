"""python -m benchmarks.search [PART ...]"""

import argparse
from pathlib import Path

from benchmarks.cache import CACHE_DIRECTORY
from benchmarks.search import ablation, applied, coco, timing
from benchmarks.search.peers import PEERS

parser = argparse.ArgumentParser(description="Compare the search with its peers. Finished runs are cached.")
parser.add_argument(
    "parts",
    nargs="*",
    default=["bbob"],
    help="bbob (the default), thesis, real, large, parallel, edge-cases, timing, ablation or all",
)
parser.add_argument("--slowest", action="store_true", help="add egobox, and Optuna on bbob: hours more")
parser.add_argument("--plot", type=Path, default=CACHE_DIRECTORY / "search.png")
options = parser.parse_args()

peers = [name for name in PEERS if options.slowest or name != "egobox"]
bbob_peers = [name for name in peers if options.slowest or not name.startswith("optuna")]
parts = {
    "bbob": lambda: coco.report_bbob(bbob_peers, options.plot),
    "thesis": applied.report_thesis,
    "real": lambda: applied.report_real(peers),
    "large": coco.report_large,
    "parallel": coco.report_parallel,
    "edge-cases": applied.report_edge_cases,
    "timing": timing.report_timing,
    "ablation": ablation.report_ablations,
}
if unknown := set(options.parts) - {*parts, "all"}:
    parser.error(f"no such part: {', '.join(sorted(unknown))}")
for name in parts if "all" in options.parts else options.parts:
    parts[name]()
