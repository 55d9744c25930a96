"""Conditional parameters, beside Optuna's TPESampler."""

from typing import Any

import cocoex
import numpy as np

from benchmarks.features.runners import Task, run_task
from benchmarks.report import print_table
from kernelsos.solver import Parameter
from kernelsos.solver.arrays import Floats

BUDGET = 120
LEAF_FUNCTIONS = (1, 2, 6, 8, 10, 13, 14, 17, 21)  # of bbob


def create_tree_task(seed: int) -> Task:
    """Two nested choices select one of four leaves, each a bbob function of shared and own parameters."""
    rng = np.random.default_rng(seed)
    parameters = [
        Parameter.choice("root", 3),
        Parameter.choice("inner", 2, {"root": [2]}),
        Parameter("shared", -5, 5),
    ]
    leaves = []
    for leaf, condition in enumerate([{"root": [0]}, {"root": [1]}, {"inner": [0]}, {"inner": [1]}]):
        count = int(rng.choice([1, 2]))
        indices = [2, *range(len(parameters), len(parameters) + count)]
        parameters += [Parameter(f"x{leaf}_{i}", -5, 5, active_if=condition) for i in range(count)]
        function = cocoex.BareProblem("bbob", int(rng.choice(LEAF_FUNCTIONS)), count + 1, seed + 1)
        scale = np.median([function(x) for x in rng.uniform(-5, 5, (200, count + 1))]) - function.best_value()
        leaves.append((indices, function, scale))
    offsets = rng.permutation([0, 0.05, 0.15, 0.4])

    def evaluate_point(x: Floats) -> tuple[list[float], tuple[()]]:
        leaf = int(x[0] + (x[1] if x[0] == 2 else 0))
        indices, function, scale = leaves[leaf]
        return [offsets[leaf] + (function(x[indices]) - function.best_value()) / scale], ()

    return Task(f"tree-{seed}", parameters, evaluate_point)


def create_controller_task(studies: Any) -> Task:
    structures = list(studies.CONTROLLER_STRUCTURES)
    parameters = [Parameter.choice("structure", len(structures))]
    parameters += [Parameter(name, *bounds, log=True) for name, bounds in studies.CONTROLLER_COMMON.items()]
    for index, ranges in enumerate(studies.CONTROLLER_STRUCTURES.values()):
        parameters += [
            Parameter(name, *bounds, log=True, active_if={"structure": [index]})
            for name, bounds in ranges.items()
        ]

    def evaluate_point(x: Floats) -> tuple[list[float], tuple[()]]:
        point = {parameter.name: value for parameter, value in zip(parameters, x, strict=True)}
        return [studies.simulate_controller(structures[int(x[0])], point)], ()

    return Task("controller", parameters, evaluate_point)


def report_conditions(studies: Any, tuning: bool) -> None:
    first_seed = 100 if tuning else 0
    groups = {
        "Generated trees, whose minimum is 0": [(create_tree_task(first_seed + i), 0) for i in range(16)]
    }
    if studies:
        groups["Controller"] = [(create_controller_task(studies), first_seed + seed) for seed in range(9)]
    columns = [("kernelsos", BUDGET // 3), ("kernelsos", BUDGET), ("TPESampler", BUDGET)]

    def format_row(label: str) -> list[str]:
        values = [
            [np.nanmin(run_task(name, task, budget, seed)["values"]) for task, seed in groups[label]]
            for name, budget in columns
        ]
        return [label, *(f"{np.median(column):.3g} / {np.mean(column):.3g}" for column in values)]

    print_table(
        ["Best value: median / mean", *(f"{name}, {budget} runs" for name, budget in columns)],
        map(format_row, groups),
    )
