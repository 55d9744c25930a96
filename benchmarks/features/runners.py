"""Running kernelsos and Optuna on one description of a problem."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.cache import compute_cached, hash_sources
from kernelsos.solver import Optimizer, Parameter
from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem import Space
from kernelsos.solver.search import select_incumbent

VERSION = hash_sources("solver/search", "solver/surrogates")


@dataclass(frozen=True)
class Task:
    """`evaluate` returns the objectives, to be minimized, and the constraints, feasible at or below 0."""

    name: str
    parameters: Sequence[Parameter]
    evaluate: Callable[[Floats], tuple[Sequence[float], Sequence[float]]]
    objective_count: int = 1

    @property
    def dim(self) -> int:
        return len(self.parameters)


def create_box(low: Any, high: Any, **options: Any) -> list[Parameter]:
    return [Parameter(f"x{i}", a, b, **options) for i, (a, b) in enumerate(zip(low, high, strict=True))]


def run_task(optimizer: str, task: Task, budget: int, seed: int = 0, **options: Any) -> dict[str, Any]:
    """Return the `points`, the `values` (NaN where infeasible), the `answer` and the CPU `seconds`."""

    def compute_run() -> dict[str, Any]:
        points, values, simulation_seconds = [], [], 0.0

        def evaluate_point(x: Floats) -> tuple[Sequence[float], Sequence[float]]:
            nonlocal simulation_seconds
            start = time.process_time()
            objectives, constraints = task.evaluate(x)
            simulation_seconds += time.process_time() - start
            points.append(x.tolist())
            values.append(
                [float(value) if max(constraints, default=0) <= 0 else np.nan for value in objectives]
            )
            return objectives, constraints

        start = time.process_time()
        answer = RUNNERS[optimizer](task, evaluate_point, budget, seed, **options)
        seconds = time.process_time() - start - simulation_seconds
        if answer is None:
            answer = points[np.nan_to_num(values, nan=np.inf)[:, 0].argmin()]
        return {"points": points, "values": values, "answer": answer, "seconds": seconds}

    version = f"-{VERSION}" * (optimizer == "kernelsos")
    return compute_cached(f"features/{optimizer}{version}/{task.name}-n{budget}-s{seed}", compute_run)


def _run_kernelsos(
    task: Task, evaluate_point: Any, budget: int, seed: int, **options: Any
) -> list[float] | None:
    outputs = [{"name": f"f{i}", "direction": "minimize"} for i in range(task.objective_count)]
    optimizer = Optimizer(task.parameters, budget=budget, seed=seed, outputs=outputs, **options)
    while len(points := optimizer.ask()):
        objectives, constraints = evaluate_point(points[0])
        result = {
            "outputs": {f"f{i}": value for i, value in enumerate(objectives)},
            "constraints": constraints,
        }
        optimizer.tell(points[0], result)
    incumbent = select_incumbent(optimizer.problem, optimizer.history)
    return incumbent and optimizer.history.x[incumbent.row].tolist()


def _run_optuna(sampler_name: str, task: Task, evaluate_point: Any, budget: int, seed: int) -> None:
    import optuna

    space = Space(tuple(task.parameters))

    def evaluate_trial(trial: optuna.Trial) -> list[float]:
        x = space.inactive_values.copy()
        for i in space.condition_order:
            p = space.parameters[i]
            if not space.get_active_mask(x[None])[0, i]:
                continue
            if p.categorical:
                x[i] = trial.suggest_categorical(p.name, range(int(p.levels)))
            elif p.step:
                x[i] = trial.suggest_int(p.name, int(p.low), int(p.high))
            else:
                x[i] = trial.suggest_float(p.name, p.low, p.high, log=p.log)
        objectives, constraints = evaluate_point(x)
        for i, value in enumerate(constraints):
            trial.set_constraint(f"g{i}", float(value))
        return list(map(float, objectives))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = getattr(optuna.samplers, sampler_name)(seed=seed)
    optuna.create_study(directions=["minimize"] * task.objective_count, sampler=sampler).optimize(
        evaluate_trial, budget
    )


def _run_nomad(task: Task, evaluate_point: Any, budget: int, seed: int) -> None:
    """For integer parameters, from the center of the box."""
    import PyNomad

    def evaluate_blackbox(point: Any) -> int:
        x = np.array([point.get_coord(i) for i in range(task.dim)])
        point.setBBO(str(float(evaluate_point(x)[0][0])).encode())
        return 1

    space = Space(tuple(task.parameters))
    settings = ["BB_OUTPUT_TYPE OBJ", f"MAX_BB_EVAL {budget}", f"SEED {seed}", "DISPLAY_DEGREE 0"]
    settings.append(f"BB_INPUT_TYPE ({' I' * task.dim} )")
    PyNomad.optimize(
        evaluate_blackbox, space.inactive_values.tolist(), space.low.tolist(), space.high.tolist(), settings
    )


RUNNERS: dict[str, Callable[..., list[float] | None]] = {
    "kernelsos": _run_kernelsos,
    "GPSampler": lambda *arguments: _run_optuna("GPSampler", *arguments),
    "TPESampler": lambda *arguments: _run_optuna("TPESampler", *arguments),
    "NOMAD": _run_nomad,
}
