"""The comparisons on the thesis's functions, on real problems and on edge cases."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from benchmarks.report import print_table
from benchmarks.search import cases
from benchmarks.search.real import list_real_cases
from benchmarks.search.runs import PRODUCT_NAME, compute_scores, run_kernelsos, run_peer
from benchmarks.search.thesis import TABLE, list_thesis_cases


def report_thesis() -> None:
    def format_median(case: cases.Case, method: str) -> str:
        error = np.median(
            [run_kernelsos(case, 200 * case.dim, seed, method=method).errors[-1] for seed in range(5)]
        )
        return f"{error:.3g}" if error > 1e-8 else "0"

    print_table(
        ["Median error at 200·d", "d", "auto", "ksos", "The thesis"],
        (
            [
                name,
                case.dim,
                format_median(case, "auto"),
                format_median(case, "ksos"),
                f"{entry['published_error']:.3g}",
            ]
            for case, (name, entry) in zip(list_thesis_cases(), TABLE.items(), strict=True)
        ),
    )


def report_real(peers: Sequence[str]) -> None:
    """Ranks the median of three seeds, or one for the slowest peers. Values within 1e-8 of the least tie."""
    names, problems, budgets = (PRODUCT_NAME, *peers), list_real_cases(), (10, 20, 50)

    def compute_median_value(name: str, case: cases.Case, budget: int) -> float:
        seeds = range(1 if name in ("optuna-gp", "egobox") else 3)
        n = budget * case.dim
        runs = [
            run_kernelsos(case, n, s) if name == PRODUCT_NAME else run_peer(name, case, 50 * case.dim, s)
            for s in seeds
        ]
        return float(np.median([run.errors[n - 1] for run in runs]))

    values = np.array(
        [[[compute_median_value(name, case, b) for b in budgets] for case in problems] for name in names]
    )
    least = values.min(axis=(0, 2), keepdims=True)
    ranks = rankdata(np.maximum(values, least * (1 + 1e-8)), axis=0).mean(axis=1)
    print_table(
        ["", "Mean rank at 10·d / 20·d / 50·d", *(case.name.removeprefix("real/") for case in problems)],
        (
            [name, " / ".join(f"{rank:.1f}" for rank in ranks[i]), *(f"{v:.5g}" for v in values[i, :, -1])]
            for i, name in sorted(enumerate(names), key=lambda pair: ranks[pair[0]].mean())
        ),
    )


def report_edge_cases() -> None:
    suites = {
        "bbob-mixint, d = 5": cases.list_mixed_integer_cases,
        "bbob-constrained, d = 3": cases.list_constrained_cases,
        "bbob with noise, d = 3": cases.list_noisy_cases,
        "bbob with crashes, d = 3": cases.list_failing_cases,
    }

    def format_row(label: str) -> list[str]:
        problems = suites[label](4)
        runs = [[run_kernelsos(case, budget * case.dim) for case in problems] for budget in (15, 30)]
        runs += [
            [run_peer(name, case, 30 * case.dim) for case in problems] for name in ("optuna-gp", "optuna-tpe")
        ]
        return [label, *(f"{compute_scores(column)[:, -1].mean():.3f}" for column in runs)]

    print_table(
        ["Score", "kernelsos, 15·d", "kernelsos, 30·d", "GPSampler, 30·d", "TPESampler, 30·d"],
        map(format_row, suites),
    )
