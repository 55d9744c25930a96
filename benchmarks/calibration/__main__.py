"""python -m benchmarks.calibration [PART ...]"""

import argparse

from benchmarks.calibration import held_out_models, reports, tuning_models
from benchmarks.calibration.problems import iter_calibrations, iter_more_wild_cases, iter_nist_cases

parser = argparse.ArgumentParser(
    description="Measure calibration against its peers. Finished runs are cached."
)
parser.add_argument(
    "parts",
    nargs="*",
    help="scale, smooth, multimodal, classical, bounds or std-errors; by default all of them",
)
parser.add_argument(
    "--tuning", action="store_true", help="use the simulators on which the options were chosen"
)
parser.add_argument("--scale-budget", type=int, default=1000, help="evaluations in the part named scale")
options = parser.parse_args()

models = tuning_models if options.tuning else held_out_models
parts = {
    "scale": lambda: reports.report_scale(options.scale_budget),  # first, so that the peak memory is its own
    "smooth": lambda: reports.report_evaluations({"ODEs and circuits": iter_calibrations(models.SMOOTH, 3)}),
    "multimodal": lambda: reports.report_evaluations({"Multimodal": iter_calibrations(models.MULTIMODAL, 5)}),
    "classical": lambda: reports.report_evaluations(
        {"Moré–Wild": iter_more_wild_cases(), "NIST": iter_nist_cases()}
    ),
    "bounds": lambda: reports.report_bounds(
        {
            "ODEs and circuits": iter_calibrations(models.SMOOTH, 1),
            "The same, misspecified": iter_calibrations(models.SMOOTH, 1, misspecified=True),
            "Multimodal": iter_calibrations(models.MULTIMODAL, 3),
        }
    ),
    "std-errors": reports.report_std_errors,
}
if unknown := set(options.parts) - set(parts):
    parser.error(f"no such part: {', '.join(sorted(unknown))}")
for name in options.parts or parts:
    parts[name]()
