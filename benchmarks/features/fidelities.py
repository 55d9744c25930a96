"""Fidelities, beside a search on the fine model alone, and a coarse search whose answer starts a fine one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cocoex
import numpy as np

from benchmarks.features.runners import Task, create_box, run_task
from benchmarks.report import print_table
from kernelsos.solver import Parameter
from kernelsos.solver.arrays import Floats

COST_RATIO = 16
COARSE_FRACTION = 0.2  # of the budget, in the coarse-then-fine baseline
TARGETS = np.logspace(0, -6, 31)  # of the error, relative to the median's height


@dataclass(frozen=True)
class ModelPair:
    name: str
    parameters: list[Parameter]
    fine: Callable[[Floats], float]
    coarse: Callable[[Floats], float]
    seed: int = 0


def create_bbob_pair(function: int, dim: int, instance: int, is_useful: bool) -> ModelPair:
    """The coarse model is the fine one shifted, scaled and tilted; or else an unrelated function."""
    rng, problem = (
        np.random.default_rng([function, instance]),
        cocoex.BareProblem("bbob", function, dim, instance),
    )
    scale = np.median([problem(x) for x in rng.uniform(-5, 5, (500, dim))]) - problem.best_value()
    shift, tilt = rng.normal(0, 0.2, dim), rng.normal(0, 0.003, dim)
    unrelated = cocoex.BareProblem("bbob", 21, dim, instance + function)

    def evaluate_fine(x: Floats) -> float:
        return (problem(x) - problem.best_value()) / scale

    def evaluate_coarse(x: Floats) -> float:
        return 0.8 * evaluate_fine(0.97 * x + shift) + tilt @ x + 0.1 if is_useful else unrelated(x)

    name = f"bbob-f{function}-d{dim}-i{instance}-{'distorted' if is_useful else 'useless'}"
    return ModelPair(name, create_box([-5] * dim, [5] * dim), evaluate_fine, evaluate_coarse)


def find_best_value(pair: ModelPair, method: str, budget: int) -> float:
    """Return the least fine value that `method` finds for the cost of `budget` fine evaluations."""

    def evaluate_either(x: Floats) -> tuple[list[float], tuple[()]]:
        return [(pair.fine if x[-1] else pair.coarse)(x[:-1])], ()

    options = {}
    if method == "Fidelities":
        task = Task(
            f"{pair.name}-both",
            [*pair.parameters, Parameter.fidelity("mesh", [1, COST_RATIO])],
            evaluate_either,
        )
        return pair.fine(np.array(run_task("kernelsos", task, budget, pair.seed)["answer"][:-1]))
    if method == "Coarse, then fine":
        coarse_budget = round(COARSE_FRACTION * budget)
        task = Task(f"{pair.name}-coarse", pair.parameters, lambda x: ([pair.coarse(x)], ()))
        options["x0"] = run_task("kernelsos", task, COST_RATIO * coarse_budget, pair.seed)["answer"]
        budget -= coarse_budget
    name = (
        pair.name + "-started" if options else pair.name.removesuffix("-distorted").removesuffix("-useless")
    )
    task = Task(name, pair.parameters, lambda x: ([pair.fine(x)], ()))
    return np.nanmin(run_task("kernelsos", task, budget, pair.seed, **options)["values"])


def report_fidelities(studies: Any, tuning: bool) -> None:
    dim, instance = 3, 1 if tuning else 4
    functions = (1, 2, 6, 8, 9, 10, 12, 13, 14, 17, 20, 21)

    def compute_score(method: str, budget: int, is_useful: bool) -> str:
        errors = [
            find_best_value(create_bbob_pair(f, dim, instance, is_useful), method, budget) for f in functions
        ]
        return f"{(np.array(errors)[:, None] <= TARGETS).mean():.3f}"

    columns = [("Fidelities", 20), ("Coarse, then fine", 20), ("Fine only", 20), ("Fine only", 40)]
    header = [f"{method}, cost {budget}" for method, budget in columns]
    print_table(
        ["Score", *header], [["bbob, distorted", *(compute_score(*column, True) for column in columns)]]
    )
    columns = [("Fidelities", 40), ("Fine only", 30), ("Fine only", 40)]
    header = [f"{method}, cost {budget}" for method, budget in columns]
    print_table(
        ["Score", *header], [["bbob, useless", *(compute_score(*column, False) for column in columns)]]
    )
    if studies and not tuning:
        simulate, box = studies.simulate_cantilever, create_box([0.15] * 5, [1.6] * 5)
        pairs = [
            ModelPair("cantilever", box, lambda x: simulate(x, 4), lambda x: simulate(x, 1), s)
            for s in range(5)
        ]
        columns = [("Fidelities", 15), ("Coarse, then fine", 15), ("Fine only", 30)]
        medians = [np.median([find_best_value(pair, *column) for pair in pairs]) for column in columns]
        header = [f"{method}, cost {budget}" for method, budget in columns]
        print_table(["Median compliance", *header], [["Cantilever", *(f"{value:.4f}" for value in medians)]])
