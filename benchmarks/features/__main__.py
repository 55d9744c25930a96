"""python -m benchmarks.features --studies FILE [--tuning] [PART ...]"""

import argparse
import runpy
import warnings
from types import SimpleNamespace

from threadpoolctl import threadpool_limits

from benchmarks.features import conditions, fidelities, objectives, replication

PARTS = {
    "objectives": objectives.report_objectives,
    "conditions": conditions.report_conditions,
    "fidelities": fidelities.report_fidelities,
    "replication": replication.report_replication,
}
parser = argparse.ArgumentParser(description="Compare each feature with its peers. Finished runs are cached.")
parser.add_argument("parts", nargs="*", choices=list(PARTS), help="by default, all")
parser.add_argument(
    "--studies", help="a Python file with the four simulations; without it, they are left out"
)
parser.add_argument("--tuning", action="store_true", help="use the tuning problems")
options = parser.parse_args()

studies = SimpleNamespace(**runpy.run_path(options.studies)) if options.studies else None
with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
    for name in options.parts or PARTS:
        PARTS[name](studies, options.tuning)
