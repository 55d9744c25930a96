"""The estimate on unfinished descents of held-out runs, beside the c of two SDPs."""

from contextlib import suppress

import numpy as np

from benchmarks.bounds.held_out import VERSION, format_count, format_median, list_specs
from benchmarks.bounds.runs import get_run_key, list_held_out_cases, load_run
from benchmarks.cache import compute_cached
from benchmarks.report import print_table
from kernelsos.solver.bounds.samples import Samples
from kernelsos.solver.kernels import Sobolev
from kernelsos.solver.result.estimate import estimate_basin, fit_local_model
from kernelsos.solver.result.sos_model import record_sos_model
from kernelsos.solver.sdp import ConvergenceError, solve_sdp
from kernelsos.solver.search import select_incumbent
from kernelsos.solver.search.dataset import SearchDataset

FRACTIONS = (0.4, 0.6, 0.8)  # of the first local search
REMAINDER_WEIGHT, LAMBDA = 0.01, 3e-4  # of the SDP under the metric: the best of six on training runs


def compute_metric_sdp_gain(dataset, best):
    """Solve the SDP on the nearest points under the learned metric, with a kernel that holds quadratics."""
    if (fit := fit_local_model(dataset, best)) is None:
        return 0.0
    model, d = fit[0], dataset.dim
    rows = model.squared_norms.argsort()[: (d + 1) * (d + 2) // 2 + 1]
    v = model.v[rows] / np.sqrt(model.squared_norms[rows].mean())
    matrix = 1 + v @ v.T + REMAINDER_WEIGHT * Sobolev(smoothness=2.5, length=2.0)(v, v)
    with suppress(ConvergenceError):
        return -solve_sdp(matrix, model.data.values[rows] - dataset.y[best.row], LAMBDA).c * dataset.scale
    return 0.0


def measure_descent(spec):
    """For each prefix, return the gain that the descent went on to make, and each prediction of it."""
    run, records = load_run(spec), []
    problem, end = run.problem, run.descent_length
    for length in (int(fraction * end) for fraction in FRACTIONS):
        if length < 2 * problem.space.dim + 4:
            continue
        history = run.history.select_rows(slice(length))
        best = select_incumbent(problem, history)
        if (gain := best.value - run.history.values[:end].min()) <= 1e-9 * run.spread:
            continue
        basin, samples = estimate_basin(problem, history, best), Samples.from_history(problem.space, history)
        predictions = [
            basin.gain,
            compute_metric_sdp_gain(SearchDataset(problem, history), best),
            best.value - record_sos_model(problem, samples).c,
        ]
        is_global = bool(best.value - run.minimum <= 1.01 * gain)
        records.append([gain / run.spread, is_global, basin.converged, *(p / gain for p in predictions)])
    return records


def report_estimates():
    specs = [spec for suite in list(list_held_out_cases())[:-1] for spec in list_specs(suite, 50)]
    descents = [
        compute_cached(f"bounds/{VERSION}/descent-{get_run_key(s)}", lambda s=s: measure_descent(s))
        for s in specs
    ]
    gain, is_global, converged, *ratios = np.transpose([record for each in descents for record in each])
    masks = {"All": gain > 0, "Those that reach the global minimum": is_global > 0}
    rows = (
        [name, mask.sum(), *(format_median(abs(1 - r[mask])) for r in ratios)] for name, mask in masks.items()
    )
    print_table(["Descents", "Prefixes", "`estimate`", "SDP under the metric", "The certificate's `c`"], rows)
    print(f"Converged with over 1e-4·R still to gain: {format_count(converged[gain > 1e-4] > 0)}\n")
