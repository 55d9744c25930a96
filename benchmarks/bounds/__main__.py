"""Measure the bound on held-out problems, and print the tables of docs/benchmarks.md.

python -m benchmarks.bounds [holding stopping noise estimates scores optuna edge-cases proofs timing]
"""

import argparse
import time
from functools import partial
from itertools import product

import numpy as np
from scipy.stats import qmc

from benchmarks.bounds import estimates, held_out
from benchmarks.bounds.classical import CLASSICAL, branin, hartmann3
from benchmarks.bounds.held_out import VERSION, format_count
from benchmarks.cache import compute_cached
from benchmarks.report import print_table
from benchmarks.search import driver
from benchmarks.search.cases import (
    list_constrained_cases,
    list_failing_cases,
    list_mixed_integer_cases,
    list_noisy_cases,
)
from benchmarks.search.trial import Trial
from kernelsos.solver import minimize
from kernelsos.solver.problem import Assumptions, History, Parameter, Problem, Space
from kernelsos.solver.result import compute_result
from kernelsos.solver.verify import verify

INSTANCE = 4  # of COCO's suites


def report_variants():
    """The search's suites of integers, returned constraints, noise and crashes, at a budget of 30·d."""

    def check_bound(case):
        history = driver.run_search(Trial(case, 30 * case.dim, seed=0))
        steps = [1] * case.integers + [None] * (case.dim - case.integers)
        space = Space(tuple(map(Parameter, "abcde", *case.bounds.T.tolist(), steps, strict=False)))
        result = compute_result(Problem(space=space, budget=len(history), seed=0), history)
        assert not result.certificate or verify(result.certificate).valid, case.name
        return result.bound and bool(result.bound.value <= case.minimum + 1e-12 * abs(case.minimum))

    def compute_row(suite):
        runs = [
            compute_cached(f"bounds/{VERSION}/{c.name}", partial(check_bound, c)) for c in suite(INSTANCE)
        ]
        return (
            suite.__name__,
            runs.count(None),
            format_count(np.array([run for run in runs if run is not None])),
        )

    print_table(
        ["Suite", "No bound", "Held"],
        map(
            compute_row,
            (list_mixed_integer_cases, list_constrained_cases, list_noisy_cases, list_failing_cases),
        ),
    )


def report_proofs():
    def motzkin(x, y):
        return x**4 * y**2 + x**2 * y**4 - 3 * x**2 * y**2 + 1

    rows, camel = [], CLASSICAL["six-hump camel"][0]
    for f, name, box, assume, budget, tolerance in (
        (branin, "Branin", [(-5, 10), (0, 15)], {"curvature": 35}, 300, 0.347),
        (branin, "Branin", [(-5, 10), (0, 15)], {"lipschitz": 114}, 500, 1e-3),
        (hartmann3, "Hartmann 3", [(0, 1)] * 3, {"lipschitz": 19}, 500, 1e-3),
        (camel, "Six-hump camel", [(-3, 3), (-2, 2)], {"polynomial_degree": 6}, 60, 1e-5),
        (motzkin, "Motzkin", [(-2, 2)] * 2, {"polynomial_degree": 6}, 60, 1e-5),
    ):
        runs = [
            minimize(lambda x, f=f: f(*x), box, budget=budget, seed=seed, assume=assume, tolerance=tolerance)
            for seed in range(2)
        ]
        assert all(
            verify(r.certificate).valid and r.certificate["lower_bound"]["kind"] == "proven" for r in runs
        )
        problem = Problem(space=Space.from_bounds(box), budget=budget, seed=0, assume=Assumptions(**assume))
        designs = [
            problem.space.from_unit(qmc.Sobol(len(box), seed=seed).random(512)[:budget]) for seed in range(3)
        ]
        sobol = np.median([compute_result(problem, History.from_values(x, f(*x.T))).gap for x in designs])
        used, gap = ", ".join(str(r.nfev) for r in runs), max(r.fun - r.lower_bound for r in runs)
        rows.append(
            (name, *(f"{k} = {v}" for k, v in assume.items()), tolerance, used, f"{gap:.3g}", f"{sobol:.3g}")
        )
    print_table(
        [
            "Function",
            "Assumed",
            "Tolerance",
            "Evaluations",
            "Widest gap",
            "Gap from the budget in Sobol points",
        ],
        rows,
    )


def report_timing():
    rows = []
    for n, (name, assume) in product(
        (100, 1000, 10_000), {"statistical": {}, "curvature": {"curvature": 9}}.items()
    ):
        x = np.random.default_rng(0).random((n, 3))
        problem = Problem(
            space=Space.from_bounds([(0, 1)] * 3), budget=2 * n, seed=0, assume=Assumptions(**assume)
        )
        start = time.process_time()
        certificate = compute_result(
            problem, History.from_values(x, np.sin(3 * x + 2).sum(axis=1))
        ).certificate
        middle = time.process_time()
        assert verify(certificate).valid
        rows.append((n, name, f"{middle - start:.3f}", f"{time.process_time() - middle:.3f}"))
    print_table(["Points", "Bound", "Seconds to conclude", "Seconds to verify"], rows)


if __name__ == "__main__":
    parts = {
        "holding": held_out.report_holding,
        "stopping": held_out.report_stopping,
        "noise": held_out.report_noise,
        "estimates": estimates.report_estimates,
        "scores": held_out.report_scores,
        "optuna": held_out.report_optuna,
        "edge-cases": report_variants,
        "proofs": report_proofs,
        "timing": report_timing,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    options = parser.parse_args()
    for part in options.parts:
        parts[part]()
