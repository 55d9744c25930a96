"""A benchmark problem, and those made from COCO's suites."""

import contextlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cocoex
import numpy as np

from kernelsos.solver.arrays import Floats

FUNCTIONS = range(1, 25)


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable[[Floats], float]
    bounds: Floats  # (d, 2)
    minimum: float
    integers: int = 0  # how many of the first parameters are whole numbers
    constraints: Callable[[Floats], Floats] | None = None
    noise: float = 0.0

    @property
    def dim(self) -> int:
        return len(self.bounds)


def create_bbob_case(function: int, dim: int, instance: int) -> Case:
    problem = cocoex.BareProblem("bbob", function, dim, instance)
    bounds = np.tile([-5.0, 5.0], (dim, 1))
    return Case(f"bbob/d{dim}-f{function}-i{instance}", problem, bounds, problem.best_value())


def list_mixed_integer_cases(instance: int) -> list[Case]:
    return [_create_suite_case("bbob-mixint", function, 5, instance) for function in FUNCTIONS]


def list_constrained_cases(instance: int) -> list[Case]:
    """Of each objective's six problems, the first two have one and three constraints."""
    return [_create_suite_case("bbob-constrained", n, 3, instance) for n in range(1, 55) if n % 6 in (1, 2)]


def list_noisy_cases(instance: int) -> list[Case]:
    """Gaussian noise of 1% of the distance from the minimum to the median."""
    cases = []
    for function in FUNCTIONS:
        case = create_bbob_case(function, 3, instance)
        median = np.median([case.function(x) for x in np.random.default_rng(0).uniform(-5, 5, (2000, 3))])
        cases.append(replace(case, name=f"noisy-{case.name}", noise=0.01 * (median - case.minimum)))
    return cases


def list_failing_cases(instance: int) -> list[Case]:
    """A random half-space gives no value. Its edge passes the minimizer at 1% of the box's width."""
    return [_create_failing_case(function, instance) for function in FUNCTIONS]


def _create_failing_case(function: int, instance: int) -> Case:
    case = create_bbob_case(function, 3, instance)
    minimizer = cocoex.BareProblem("bbob", function, 3, instance).best_parameter()
    normal = np.random.default_rng([function, instance]).normal(size=3)
    normal /= np.linalg.norm(normal)
    return replace(
        case,
        name=f"crashing-{case.name}",
        function=lambda x: case.function(x) if normal @ (x - minimizer) <= 0.1 else np.nan,
    )


def _create_suite_case(suite: str, function: int, dim: int, instance: int) -> Case:
    problems: Any = cocoex.Suite(suite, f"instances: {instance}", f"dimensions: {dim}")
    problem = problems.get_problem_by_function_dimension_instance(function, dim, instance)
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        problem._best_parameter("print")  # COCO tells these suites' minimizers only through a file
        minimizer = np.loadtxt("._bbob_problem_best_parameter.txt")
    return Case(
        f"{suite}/d{dim}-f{function}-i{instance}",
        lambda x, keep_alive=problems: problem(x),
        np.column_stack([problem.lower_bounds, problem.upper_bounds]),
        problem(minimizer),
        problem.number_of_integer_variables,
        problem.constraint if problem.number_of_constraints else None,
    )
