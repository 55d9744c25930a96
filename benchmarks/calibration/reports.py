"""The benchmark's parts. Each prints one table."""

import time
from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.cache import compute_cached, hash_sources
from benchmarks.calibration.nist import Regression, load_regressions
from benchmarks.calibration.problems import Case
from benchmarks.calibration.solvers import PEERS, run_peer, run_search
from benchmarks.report import print_table
from kernelsos.solver import least_squares
from kernelsos.solver.arrays import Floats
from kernelsos.solver.bounds.residuals import compute_residual_bound
from kernelsos.solver.bounds.samples import Samples
from kernelsos.solver.problem import History, Problem

PRODUCT = "kernelsos"
BUDGET_MULTIPLE = 50  # times d
BOUND_MULTIPLES = (10, 20)  # times d: where the bound is measured
MISS_RATIO = 1.1  # a run that is this far above the minimum has missed it


@cache
def get_cache_prefix() -> str:
    return f"calibration/{hash_sources('solver/search', 'solver/surrogates', 'solver/bounds')}"


def _measure_bound(problem: Problem, history: History, size: int) -> list[float]:
    """Return the best value and the bound after `size` evaluations."""
    prefix = history.select_rows(slice(size))
    samples = Samples.from_history(problem.space, prefix)
    return [samples.best, compute_residual_bound(samples, prefix.residuals[samples.rows]).value]


def count_evaluations(solver: str, case: Case) -> float:
    """Return the evaluations that `solver` needs to reach the case's target, or infinity."""
    budget = BUDGET_MULTIPLE * len(case.start)

    def run_solver() -> Any:
        is_product = solver == PRODUCT
        values = (
            run_search(case, budget, case.target)[1].values if is_product else run_peer(solver, case, budget)
        )
        return len(values) if np.nanmin(values) <= case.target else None

    prefix = get_cache_prefix() if solver == PRODUCT else f"calibration/{solver}"
    return compute_cached(f"{prefix}/counts/{case.name}", run_solver) or np.inf


def report_evaluations(suites: Mapping[str, Iterable[Case]]) -> None:
    """An unsolved run counts as the whole budget. The means leave out problems that no solver solved."""

    def describe_suite(name: str, cases: list[Case]) -> list[object]:
        counts = np.array(
            [[count_evaluations(solver, case) for solver in (PRODUCT, *PEERS)] for case in cases]
        )
        is_solved = np.isfinite(counts)
        logs = np.log(np.minimum(counts, [[BUDGET_MULTIPLE * len(case.start)] for case in cases]))
        means = np.exp(logs[is_solved.any(axis=1)].mean(axis=0))
        shared = logs[is_solved[:, :2].all(axis=1)]
        cells = [f"{mean:.1f} ({solved})" for mean, solved in zip(means, is_solved.sum(axis=0), strict=True)]
        return [
            name,
            len(cases),
            *cells,
            f"{means[1] / means[0]:.2f}",
            f"{np.exp(np.mean(shared @ [-1, 1, 0])):.2f}",
        ]

    header = ["Evaluations (solved)", "Problems", PRODUCT, *PEERS, f"DFO-LS / {PRODUCT}", "Where both solved"]
    print_table(header, (describe_suite(name, list(cases)) for name, cases in suites.items()))


def report_bounds(suites: Mapping[str, Iterable[Case]]) -> None:
    """The bound holds if it is at most the minimum, to the 1e-5 to which that is known."""

    def measure_case(case: Case) -> list[list[float]]:
        problem, history = run_search(case, max(BOUND_MULTIPLES) * len(case.start), -np.inf)
        return [_measure_bound(problem, history, multiple * len(case.start)) for multiple in BOUND_MULTIPLES]

    def describe_suite(name: str, cases: list[Case]) -> list[object]:
        runs = [
            compute_cached(f"{get_cache_prefix()}/bounds/{c.name}", partial(measure_case, c)) for c in cases
        ]
        best, bounds = np.transpose(runs, (2, 0, 1))
        minima = np.minimum(best.min(axis=1), [case.minimum for case in cases])[:, None]
        holds, missed = bounds <= minima * (1 + 1e-5), best > MISS_RATIO * minima
        ratios = (bounds / minima)[[case.has_one_basin for case in cases]]
        medians = [f"{np.median(column):.2f}" if len(column) else "–" for column in ratios.T]
        return [
            name,
            f"{holds.sum()} of {holds.size}",
            f"{holds[missed].sum()} of {missed.sum()}",
            len(ratios),
            *medians,
        ]

    header = ["Bound", "Held", "Held where missed", "With one basin"]
    header += [f"Median bound / minimum at {multiple}·d" for multiple in BOUND_MULTIPLES]
    print_table(header, (describe_suite(name, list(cases)) for name, cases in suites.items()))


def report_std_errors() -> None:
    """Compare the standard errors with NIST's, after 20·d evaluations from its second start."""

    def measure_error(regression: Regression) -> float | None:
        start, budget = regression.starts[1], 20 * len(regression.certified)
        result = least_squares(
            regression.compute_residuals, regression.parameters, budget=budget, x0=start, seed=0
        )
        error = float(abs(result.std_errors / regression.std_devs - 1).max())
        return error if np.isfinite(error) else None

    prefix = f"{get_cache_prefix()}/std-errors-{hash_sources('solver/result')}"
    errors = {
        name: compute_cached(f"{prefix}/{name}", partial(measure_error, r))
        for name, r in load_regressions().items()
    }
    close = [error for error in errors.values() if error is not None and error < 0.01]
    others = [
        f"{name}: {'none' if e is None else f'{e:.0%}'}" for name, e in errors.items() if e not in close
    ]
    row = [f"{len(close)} of {len(errors)}", f"{np.median(close):.0e}", ", ".join(others)]
    print_table(["Standard errors within 1% of NIST's", "Their median error", "The others"], [row])


def report_scale(budget: int, residual_count: int = 100_000, dim: int = 20) -> None:
    """Time the solver alone, through `least_squares`, on a sum of damped waves. It is not cached."""
    import resource

    times, rng = np.linspace(0, 10, residual_count), np.random.default_rng(0)
    waves, simulation_seconds = np.cos(np.outer(2 * np.arange(dim // 2), times)), 0.0

    def simulate_waves(x: Floats) -> Floats:
        nonlocal simulation_seconds
        start = time.process_time()
        curve = x[::2] @ (np.exp(np.outer(-x[1::2], times)) * waves)
        simulation_seconds += time.process_time() - start
        return np.asarray(curve)

    measured = simulate_waves(rng.uniform(0.3, 1.2, dim)) + 0.01 * rng.normal(size=residual_count)
    start = time.process_time()
    result = least_squares(lambda x: simulate_waves(x) - measured, [(0.1, 1.5)] * dim, budget=budget, seed=0)
    seconds = (time.process_time() - start - simulation_seconds) / budget
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    row = [
        residual_count,
        dim,
        budget,
        f"{seconds:.3f}",
        f"{memory:.0f}",
        f"{result.lower_bound / result.fun:.4f}",
    ]
    print_table(
        ["Residuals", "Parameters", "Evaluations", "CPU s a point", "Peak MiB", "Bound / best"], [row]
    )
