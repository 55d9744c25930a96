"""Noisy objectives, scored by the noise-free value of each optimizer's answer. The noise is not declared."""

from typing import Any

import numpy as np

from benchmarks.cache import compute_cached
from benchmarks.features.runners import VERSION, Task, create_box, run_task
from benchmarks.report import print_table
from benchmarks.search.cases import Case, list_noisy_cases
from benchmarks.search.runs import TARGETS
from kernelsos.solver import Optimizer, Parameter
from kernelsos.solver.arrays import Floats
from kernelsos.solver.search import select_incumbent

LINE_BUDGET, LINE_SEEDS = 150, 12


def assess_answer(
    name: str, parameters: list[Parameter], function: Any, noise: float, budget: int, seed: int
) -> Any:
    """Return the noise-free value at the answer, and whether the 95% interval holds it (None without one)."""

    def compute_run() -> list[Any]:
        rng, optimizer = np.random.default_rng(seed), Optimizer(parameters, budget=budget, seed=seed)
        while len(points := optimizer.ask()):
            optimizer.tell(points[0], function(points[0]) + rng.normal(0, noise))
        incumbent = select_incumbent(optimizer.problem, optimizer.history)
        value = float(function(optimizer.history.x[incumbent.row]))
        return [value, incumbent.interval and bool(incumbent.interval[0] <= value <= incumbent.interval[1])]

    return compute_cached(f"features/kernelsos-{VERSION}/{name}-n{budget}-s{seed}", compute_run)


def format_coverage(runs: list[Any]) -> str:
    held = [run[1] for run in runs if run[1] is not None]
    return f"{sum(held)} of {len(held)}"


def report_grid(first_seed: int) -> None:
    box = create_box([0, 0], [4, 4], step=1)
    seeds = range(first_seed, first_seed + 20)
    runs = [
        assess_answer("grid", box, lambda x: 0.3 * np.sum((x - [3, 2]) ** 2), 1, 200, seed) for seed in seeds
    ]
    row = [
        "5 × 5 grid, 200 runs",
        f"{sum(run[0] == 0 for run in runs)} of {len(runs)}",
        format_coverage(runs),
    ]
    print_table(["", "Right answer", "Interval holds"], [row])


def report_production_line(studies: Any, first_seed: int) -> None:
    def find_profit(name: str, seed: int) -> float:
        rng = np.random.default_rng(seed)
        task = Task(
            "line",
            create_box([0] * 5, [40] * 5, step=1),
            lambda x: ([-studies.simulate_production_line(x, rng)], ()),
        )
        answer = run_task(name, task, LINE_BUDGET, seed)["answer"]
        key = "features/line/" + "-".join(f"{size:.0f}" for size in answer)
        return compute_cached(
            key, lambda: studies.simulate_production_line(answer, np.random.default_rng(0), 60_000)
        )

    seeds = range(first_seed, first_seed + LINE_SEEDS)
    profits = {
        name: np.array([find_profit(name, seed) for seed in seeds])
        for name in ("kernelsos", "TPESampler", "NOMAD")
    }
    rows = (
        [name, f"{np.median(each):.1f}", (each > profits["kernelsos"]).sum()]
        for name, each in profits.items()
    )
    print_table(
        ["Production line, 150 runs", "Median profit", f"Seeds of {LINE_SEEDS} ahead of kernelsos"], rows
    )


def report_bbob(tuning: bool) -> None:
    cases = list_noisy_cases(1 if tuning else 4)[::2]

    def find_peer_value(case: Case) -> float:
        rng = np.random.default_rng(0)

        def evaluate_point(x: Floats) -> tuple[list[float], tuple[()]]:
            return [case.function(x) + rng.normal(0, case.noise)], ()

        task = Task(case.name, create_box(*case.bounds.T), evaluate_point)
        return case.function(np.array(run_task("GPSampler", task, 30 * case.dim)["answer"]))

    def format_score(values: list[float]) -> str:
        errors = np.array(values) - [case.minimum for case in cases]
        return f"{(errors[:, None] <= TARGETS).mean():.3f}"

    rows = (
        [] if tuning else [["GPSampler, 30·d", format_score([find_peer_value(case) for case in cases]), ""]]
    )
    for budget in (10, 30):
        runs = [
            assess_answer(c.name, create_box(*c.bounds.T), c.function, c.noise, budget * c.dim, 0)
            for c in cases
        ]
        rows.append([f"kernelsos, {budget}·d", format_score([run[0] for run in runs]), format_coverage(runs)])
    print_table(["Noisy bbob, d = 3", "Score", "Interval holds"], rows)


def report_replication(studies: Any, tuning: bool) -> None:
    report_grid(100 * tuning)
    report_bbob(tuning)
    if studies:
        report_production_line(studies, 100 * tuning)
