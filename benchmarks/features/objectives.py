"""Several objectives: the share of the best known hypervolume, beside Optuna's GPSampler."""

from typing import Any

import cocoex
import moocore
import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import ElementwiseProblem
from pymoo.optimize import minimize
from pymoo.problems import get_problem

from benchmarks.cache import compute_cached
from benchmarks.features.runners import Task, create_box, run_task
from benchmarks.report import print_table
from kernelsos.solver import Parameter
from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem import Space

REFERENCE_EVALUATIONS = 3000  # of NSGA-II, whose front sets the scale of each objective
REFERENCE_POINT = 1.1  # where that front runs from 0 to 1


def create_pymoo_task(name: str, **options: int) -> Task:
    problem = get_problem(name, **options)

    def evaluate_point(x: Floats) -> tuple[Floats, Floats]:
        return problem.evaluate(x, return_values_of=["F", "G"])

    return Task(name, create_box(problem.xl, problem.xu), evaluate_point, problem.n_obj)


def create_biobj_task(function: int, dim: int, instance: int) -> Task:
    suite: Any = cocoex.Suite(
        "bbob-biobj", f"instances: {instance}", f"dimensions: {dim} function_indices: {function}"
    )
    problem, name = suite[0], f"biobj-f{function}-d{dim}-i{instance}"
    return Task(name, create_box([-5] * dim, [5] * dim), lambda x, keep_alive=suite: (problem(x), ()), 2)


def create_amplifier_task(studies: Any) -> Task:
    def evaluate_point(x: Floats) -> tuple[list[float], list[float]]:
        outputs = studies.simulate_amplifier(dict(zip(studies.AMPLIFIER, x, strict=True)))
        constraints = [75 - outputs["gain_db"], 60 - outputs["phase_margin_deg"]]
        return [outputs["power_mw"], -outputs["bandwidth_mhz"]], constraints

    parameters = [Parameter(name, *bounds, log=True) for name, bounds in studies.AMPLIFIER.items()]
    return Task("amplifier", parameters, evaluate_point, 2)


def list_tasks(studies: Any, tuning: bool) -> list[Task]:
    if tuning:
        tasks = [create_pymoo_task(name, n_var=4) for name in ("zdt1", "zdt3", "dtlz2", "mw2")]
        tasks += [create_pymoo_task(name) for name in ("kursawe", "tnk", "ctp1")]
        return tasks + [
            create_biobj_task(f, d, 1)
            for f, d in ((1, 5), (3, 3), (12, 3), (14, 2), (21, 3), (29, 5), (42, 3))
        ]
    tasks = [create_pymoo_task(name) for name in ("welded_beam", "carside", "truss2d", "bnh", "srn")]
    functions = ((2, 5), (4, 3), (5, 3), (10, 2), (11, 3), (13, 3), (20, 2), (28, 3), (36, 3))
    tasks += [create_biobj_task(f, d, 4) for f, d in functions]
    return tasks + ([create_amplifier_task(studies)] if studies else [])


def compute_reference_front(task: Task) -> Floats:
    space = Space(tuple(task.parameters))

    class UnitProblem(ElementwiseProblem):
        def _evaluate(self, u: Floats, out: dict[str, Any]) -> None:
            out["F"], constraints = task.evaluate(space.from_unit(u[None])[0])
            out["G"] = [np.clip(constraints, 0, None).sum()]

    def compute_front() -> list[list[float]]:
        problem = UnitProblem(n_var=task.dim, n_obj=task.objective_count, n_ieq_constr=1, xl=0, xu=1)
        return minimize(problem, NSGA2(50), ("n_eval", REFERENCE_EVALUATIONS), seed=1).F.tolist()

    return np.array(compute_cached(f"features/fronts/{task.name}", compute_front))


def compute_shares(task: Task, value_sets: list[Any]) -> list[float]:
    """Return the hypervolume of each set, over that of all the sets and the reference front together."""
    front = compute_reference_front(task)

    def compute_hypervolume(values: Floats) -> float:
        scaled = (values[np.isfinite(values).all(axis=1)] - front.min(axis=0)) / np.ptp(front, axis=0)
        return moocore.hypervolume(scaled, REFERENCE_POINT) if len(scaled) else 0.0

    best = compute_hypervolume(np.vstack([front, *value_sets]))
    return [compute_hypervolume(np.array(values)) / best for values in value_sets]


def report_objectives(studies: Any, tuning: bool) -> None:
    names, rows = ["kernelsos"] if tuning else ["kernelsos", "GPSampler"], {}
    for task in list_tasks(studies, tuning):
        runs = [run_task(name, task, 20 * task.dim) for name in names]
        shares = compute_shares(
            task, [run["values"][: budget * task.dim] for run in runs for budget in (10, 20)]
        )
        rows[task.name] = [*shares, *(1000 * run["seconds"] / len(run["values"]) for run in runs)]
    rows["Mean"] = np.mean(list(rows.values()), axis=0).tolist()
    header = [
        *(f"{name}, {budget}·d" for name in names for budget in (10, 20)),
        *(f"{name}, ms" for name in names),
    ]
    print_table(
        ["Share of the hypervolume", *header],
        ([name, *(f"{v:.3g}" for v in row)] for name, row in rows.items()),
    )
