"""The search with one part switched off, on the tuning instances."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.report import print_table
from benchmarks.search import runs
from benchmarks.search.cases import Case, create_bbob_case
from benchmarks.search.driver import run_search
from kernelsos.solver.arrays import Floats
from kernelsos.solver.search.options import DEFAULT_OPTIONS, SearchOptions


def change_options(group: str, **changes: object) -> SearchOptions:
    return replace(DEFAULT_OPTIONS, **{group: replace(getattr(DEFAULT_OPTIONS, group), **changes)})


PRIOR_STD = DEFAULT_OPTIONS.surrogate.prior_std
LOCAL_ABLATIONS = {
    "No learned metric": change_options("surrogate", metric_damping=1e12),
    "No prior on the metric": change_options("surrogate", max_penalty_gradient=1e-9),
    "No bound on that prior's gradient": change_options("surrogate", max_penalty_gradient=1e9),
    "No isotropic term in the kernel": change_options("surrogate", isotropic_weight=0.0),
    "No growth of the remainder": change_options("surrogate", growth_exponent=0.0),
    "No warp of the values": change_options("surrogate", prior_std=(*PRIOR_STD[:3], 1e-6, *PRIOR_STD[4:])),
    "No exploitation steps": change_options("step", exploitation_interval=None),
}
GLOBAL_ABLATIONS = {
    "No end to a dominated local search": change_options(
        "termination", dominance_factor=np.inf, coarse_tolerance=0
    ),
    "No space-filling rounds": change_options("restarts", use_space_filling=False),
    "No tightening rounds": change_options("restarts", use_tightening=False),
}


def shift_box(case: Case) -> Case:
    """Shift the box at random. In its own box, function 20's minimizer lies on the initial design."""
    shift = np.random.default_rng([*case.name.encode()]).uniform(-1, 1, (case.dim, 1))
    return replace(case, name=f"shifted-{case.name}", bounds=case.bounds + shift)


def compare_ablations(
    title: str, ablations: dict[str, SearchOptions], cases: Sequence[Case], budget: int
) -> None:
    """Print each score at `budget`·d evaluations, and its paired difference from the default's."""

    def compute_scores(label: str, options: SearchOptions) -> Floats:
        key, optimizer = (
            f"ablation-{runs.VERSION}/{label.replace(' ', '-')}",
            partial(run_search, options=options),
        )
        results = [runs.run_optimizer(key, optimizer, case, budget * case.dim) for case in cases]
        return np.array([runs.compute_scores([result])[0, -1] for result in results])

    baseline = compute_scores("Default", DEFAULT_OPTIONS)

    def format_row(label: str) -> list[str]:
        changes = (scores := compute_scores(label, ablations[label])) - baseline
        return [
            label,
            f"{scores.mean():.3f}",
            f"{changes.mean():+.3f} ± {changes.std(ddof=1) / len(cases) ** 0.5:.3f}",
        ]

    print_table(
        [f"{title}: {baseline.mean():.3f}", "Score", "Change ± standard error"], map(format_row, ablations)
    )


def report_ablations() -> None:
    unimodal = [
        create_bbob_case(f, d, i) for f in (2, *range(6, 15)) for d, i in ((5, 1), (5, 2), (5, 3), (10, 1))
    ]
    compare_ablations("Unimodal, d = 5 and 10, 25·d", LOCAL_ABLATIONS, unimodal, 25)
    multimodal = [
        shift_box(create_bbob_case(f, 3, i)) for f in (3, 4, *range(15, 25)) for i in (1, 2, 3, 7, 8, 9)
    ]
    compare_ablations("Multimodal, d = 3, 50·d", GLOBAL_ABLATIONS, multimodal, 50)
