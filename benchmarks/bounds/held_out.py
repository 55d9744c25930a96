"""The statistical bound on functions that its fit never saw. Errors and gaps are in units of R."""

import warnings
from dataclasses import replace
from itertools import product
from zlib import crc32

import numpy as np

from benchmarks.bounds.runs import MISSED, RunSpec, get_run_key, list_held_out_cases, load_run
from benchmarks.cache import compute_cached, hash_sources
from benchmarks.report import print_table
from kernelsos.solver import minimize
from kernelsos.solver.result import compute_result
from kernelsos.solver.verify import verify
from kernelsos.solver.verify.rule import load_rule

VERSION = (
    hash_sources("solver/bounds", "solver/result", "solver/verify")
    + f"-{crc32(repr(load_rule()).encode()):x}"
)
BUDGETS = (10, 20, 50)
TARGETS = np.logspace(2, -8, 51)  # COCO's


def list_specs(suite, budget):
    return [RunSpec(case, budget, seed) for case, seed in list_held_out_cases()[suite]]


def measure_run(spec):
    """Return the error and the gap, which is NaN without a bound, of the verified result of a run."""

    def compute_metrics():
        run = load_run(spec)
        result = compute_result(run.problem, run.history)
        verification = verify(result.certificate)
        assert verification.valid, (spec, verification.lines)
        return [
            (result.best.value - run.minimum) / run.spread,
            result.gap / run.spread if result.bound else np.nan,
        ]

    return compute_cached(f"bounds/{VERSION}/{get_run_key(spec)}", compute_metrics)


def format_count(flags):
    return f"{flags.sum()} of {len(flags)}" if len(flags) else "–"


def format_median(values):
    return f"{np.median(values):.2g}" if len(values) else "–"


def summarize_runs(metrics):
    error, gap = np.transpose(metrics)
    has_bound, held, missed = np.isfinite(gap), gap >= error - 1e-12, error > MISSED
    counts = (has_bound, held[has_bound], held[has_bound & missed])
    return [*map(format_count, counts), format_median(gap[has_bound & ~missed])]


SUMMARY_HEADER = ["Gave a bound", "Held", "Held where missed", "Median gap / R where found"]


def report_holding():
    suites, rows = list(list_held_out_cases()), []
    for group, budget in product([*([suite] for suite in suites), suites[:-1]], BUDGETS):
        metrics = [measure_run(spec) for suite in group for spec in list_specs(suite, budget)]
        rows.append(
            [group[0] if len(group) == 1 else "All but GKLS", f"{budget}·d", *summarize_runs(metrics)]
        )
    print_table(["Suite", "Budget", *SUMMARY_HEADER], rows)


def measure_stop(spec):
    """Return the error, the gap if the tolerance stopped the run, and the evaluations for each parameter."""

    def compute_metrics():
        case = spec.create_case()
        settings = {
            "budget": spec.budget * case.d,
            "seed": spec.seed,
            "tolerance": spec.tolerance * case.spread,
        }
        found = minimize(case.f, [(0, 1)] * case.d, **settings)
        assert verify(found.certificate).valid, spec
        gap = found.gap if found.stop_reason == "tolerance" else np.nan
        return [(found.fun - case.minimum) / case.spread, gap / case.spread, found.nfev / case.d]

    return compute_cached(f"bounds/{VERSION}/stop-{get_run_key(spec)}", compute_metrics)


def report_stopping():
    shapes = product(("slab", "box", "ball", "half-space"), (2, 2, 2, 2, 2, 2, 2, 3, 3, 5))
    groups = {
        "A lower regime": [RunSpec(("lower_regime", *s, i), 25, i, 0.02) for i, s in enumerate(shapes)],
        "bbob, d = 2": [replace(s, tolerance=0.01) for s in list_specs("bbob", 50) if s.case[2] == 2],
    }
    rows = []
    for name, specs in groups.items():
        error, gap, used = np.transpose([measure_stop(spec) for spec in specs])
        stopped = np.isfinite(gap)
        counts = map(format_count, (stopped, (gap >= error - 1e-12)[stopped]))
        rows.append(
            [
                name,
                f"{specs[0].tolerance}·R",
                f"{specs[0].budget}·d",
                *counts,
                f"{format_median(used[stopped])}·d",
            ]
        )
    print_table(
        ["Functions", "Tolerance", "Budget", "Stopped", "Held at the stop", "Median evaluations"], rows
    )


def report_noise():
    specs = [replace(spec, noise=0.01) for spec in list_specs("bbob", 50) if spec.case[2] == 2]
    metrics = np.array([measure_run(spec) for spec in specs])
    print_table(["Noise", *SUMMARY_HEADER], [["0.01·R", *summarize_runs(metrics)]])


def report_scores():
    """What coverage costs the search's score on bbob."""

    def compute_score(spec):
        run = load_run(spec)
        return (run.history.values.min() - run.minimum <= TARGETS).mean()

    rows = []
    for budget in BUDGETS:
        specs = list_specs("bbob", budget)
        covered, plain = (
            np.array([compute_score(replace(s, method=m)) for s in specs]) for m in ("auto", "uncovered")
        )
        change = f"{(covered - plain).mean():+.3f} ± {(covered - plain).std(ddof=1) / len(specs) ** 0.5:.3f}"
        rows.append([f"{budget}·d", f"{plain.mean():.3f}", f"{covered.mean():.3f}", change])
    print_table(["Budget", "Without coverage", "With", "Change ± standard error"], rows)


def compute_optuna_gap(spec):
    import optuna
    from optuna.terminator import RegretBoundEvaluator

    run = load_run(spec)
    distributions = {
        p.name: optuna.distributions.FloatDistribution(0, 1) for p in run.problem.space.parameters
    }
    trials = [
        optuna.trial.create_trial(
            params=dict(zip(distributions, x, strict=True)), distributions=distributions, value=y
        )
        for x, y in zip(run.history.x.tolist(), run.history.values.tolist(), strict=True)
    ]
    with warnings.catch_warnings(action="ignore"):
        gap = RegretBoundEvaluator(seed=0).evaluate(trials, optuna.study.StudyDirection.MINIMIZE)
    return float(gap) / run.spread


def report_optuna():
    """Optuna's regret bound on the same histories, as it is, and scaled until it holds as often."""
    specs = [spec for suite in list(list_held_out_cases())[:-1] for spec in list_specs(suite, 50)]
    specs = [s for s in specs if load_run(s).problem.space.dim == 2 and np.isfinite(measure_run(s)[1])]
    error, gap = np.transpose([measure_run(spec) for spec in specs])
    peer = np.array(
        [compute_cached(f"bounds/optuna/{get_run_key(s)}", lambda s=s: compute_optuna_gap(s)) for s in specs]
    )
    factor = np.sort((error - 1e-12) / peer.clip(min=1e-300))[(gap >= error - 1e-12).sum() - 1] * (1 + 1e-9)
    gaps = {"kernelsos": gap, "Optuna": peer, f"Optuna × {factor:.2g}": factor * peer}
    rows = ([name, *summarize_runs(np.column_stack([error, each]))[1:]] for name, each in gaps.items())
    print_table(["Bound", *SUMMARY_HEADER[1:]], rows)
