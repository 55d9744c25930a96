"""The comparisons on COCO's bbob functions. Instances 1 to 3 are for tuning, and 4 to 6 for reports."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.report import print_table
from benchmarks.search.cases import FUNCTIONS, Case, create_bbob_case
from benchmarks.search.runs import PRODUCT_NAME, compute_scores, run_kernelsos, run_peer
from kernelsos.solver.arrays import Floats

DIMENSIONS = (2, 5, 10)
INSTANCES = (4, 5, 6)
BUDGETS = (10, 20, 50)  # times d
GROUPS = {"1–5": (0, 5), "6–9": (5, 9), "10–14": (9, 14), "15–19": (14, 19), "20–24": (19, 24)}
SLOW_PEERS = ("pybads", "optuna-tpe", "optuna-gp", "egobox")  # these get one instance


def list_cases(d: int, instances: Sequence[int] = INSTANCES) -> list[Case]:
    return [create_bbob_case(function, d, instance) for function in FUNCTIONS for instance in instances]


def compute_curves(name: str, d: int, budget: int = 50) -> Floats:
    """For each function, the share of targets reached after each evaluation."""
    cases = list_cases(d, INSTANCES[:1] if name in SLOW_PEERS else INSTANCES)
    runs = [
        run_kernelsos(case, budget * d) if name == PRODUCT_NAME else run_peer(name, case, budget * d)
        for case in cases
    ]
    return compute_scores(runs).reshape(len(FUNCTIONS), -1, budget * d).mean(axis=1)


def count_evaluations_to_score(curve: Floats, score: float) -> float:
    """The evaluations after which a curve reaches the score."""
    return float(np.argmax(curve >= score) + 1) if curve[-1] >= score else np.inf


def report_bbob(peers: Sequence[str], plot: Path) -> None:
    scores = {name: {d: compute_curves(name, d) for d in DIMENSIONS} for name in (PRODUCT_NAME, *peers)}
    virtual = {d: np.max([scores[name][d] for name in peers], axis=0) for d in DIMENSIONS}
    scores["virtual best peer"] = virtual

    def get_score(name: str, d: int, budget: int) -> float:
        """kernelsos plans for its budget, so it has a run for each."""
        return float(
            (compute_curves(name, d, budget) if name == PRODUCT_NAME else scores[name][d])[
                :, budget * d - 1
            ].mean()
        )

    print_table(
        ["Score at 10·d / 20·d / 50·d", *(f"d = {d}" for d in DIMENSIONS)],
        (
            [name, *(" / ".join(f"{get_score(name, d, b):.3f}" for b in BUDGETS) for d in DIMENSIONS)]
            for name in scores
        ),
    )
    best = {d: max(get_score(name, d, 50) for name in peers) for d in DIMENSIONS}
    own = {d: scores[PRODUCT_NAME][d].mean(axis=0) for d in DIMENSIONS}
    together = np.mean([own[d][d - 1 :: d] for d in DIMENSIONS], axis=0)
    counts = [
        *(count_evaluations_to_score(own[d], best[d]) / d for d in DIMENSIONS),
        count_evaluations_to_score(together, np.mean([*best.values()])),
    ]
    print_table(
        ["", *(f"d = {d}" for d in DIMENSIONS), "Together"],
        [["Evaluations to the best peer's score at 50·d", *(f"{count:.1f}·d" for count in counts)]],
    )

    def format_group_cell(dimensions: Sequence[int], start: int, end: int) -> str:
        means = {
            n: np.mean([scores[n][d][start:end, -1].mean() for d in dimensions])
            for n in (PRODUCT_NAME, *peers)
        }
        return f"{means[PRODUCT_NAME]:.2f} / {max(means[name] for name in peers):.2f}"

    rows = {**{f"d = {d}": (d,) for d in DIMENSIONS}, "Together": DIMENSIONS}
    print_table(
        ["At 50·d, kernelsos / the group's best peer", *GROUPS],
        ([label, *(format_group_cell(ds, *span) for span in GROUPS.values())] for label, ds in rows.items()),
    )
    _plot_curves(scores, plot)


def _plot_curves(scores: dict[str, dict[int, Floats]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.8), layout="constrained")
    for axes, d in zip(figure.subplots(1, len(DIMENSIONS), sharey=True), DIMENSIONS, strict=True):
        for name, by_dimension in scores.items():
            style = {
                PRODUCT_NAME: {"color": "black", "lw": 2.5},
                "virtual best peer": {"color": "grey", "ls": "--"},
            }
            axes.plot(
                np.arange(1, 50 * d + 1) / d, by_dimension[d].mean(axis=0), label=name, **style.get(name, {})
            )
        axes.set(title=f"bbob, d = {d}", xlabel="evaluations / d", xlim=(0, 50))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("share of targets reached")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)


def report_large() -> None:
    functions = (2, 8, 10, 15, 17, 21)

    def format_row(name: str, d: int) -> list[str]:
        cases = [create_bbob_case(function, d, INSTANCES[0]) for function in functions]
        runs = [
            run_kernelsos(case, 30 * d) if name == PRODUCT_NAME else run_peer(name, case, 30 * d)
            for case in cases
        ]
        return [
            f"{name}, d = {d}",
            f"{compute_scores(runs)[:, -1].mean():.3f}",
            *(f"{r.errors[-1]:.2g}" for r in runs),
        ]

    print_table(
        ["At 30·d", "Score", *(f"Error on {function}" for function in functions)],
        (format_row(name, d) for d in (20, 40) for name in (PRODUCT_NAME, "slsqp", "lq-cma", "cobyqa")),
    )


def report_parallel() -> None:
    d, concurrency = 5, 8
    sequential = compute_curves(PRODUCT_NAME, d).mean(axis=0)
    together = compute_scores(
        run_kernelsos(case, 60 * d, concurrency=concurrency) for case in list_cases(d)
    ).mean(axis=0)
    by_round = together[concurrency - 1 :: concurrency]

    def format_row(rounds: int) -> list[object]:
        batch_rounds = count_evaluations_to_score(by_round, sequential[rounds - 1])
        return [
            f"{sequential[rounds - 1]:.3f}",
            rounds,
            f"{batch_rounds:.0f}",
            f"{rounds / batch_rounds:.1f}×",
        ]

    print_table(
        ["Score at d = 5", "Rounds of 1", "Rounds of 8", "Gain"], map(format_row, (50, 100, 125, 140))
    )
