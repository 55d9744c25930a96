"""This product's search, driven by ask and tell."""

from typing import Any

import numpy as np

from benchmarks.search.trial import Trial
from kernelsos.solver.problem import History, Parameter, Problem, Space
from kernelsos.solver.search import ask, select_incumbent
from kernelsos.solver.search.options import DEFAULT_OPTIONS, SearchOptions


def run_search(
    trial: Trial, concurrency: int = 1, options: SearchOptions = DEFAULT_OPTIONS, **settings: Any
) -> History:
    """Asks for `concurrency` points a round. It is not told whether the values are noisy."""
    case = trial.case
    parameters = [
        Parameter(f"x{i}", low, high, step=1 if i < case.integers else None)
        for i, (low, high) in enumerate(case.bounds.tolist())
    ]
    problem = Problem(space=Space(tuple(parameters)), budget=trial.budget, seed=trial.seed, **settings)
    history, state = History.create_empty(case.dim), None
    while len((proposal := ask(problem, history, state, concurrency, options)).x):
        history, state = history.append_pending(proposal.x), proposal.state
        for row in np.flatnonzero(history.pending):
            value, constraint_values = trial.evaluate_point(history.x[row])
            history = history.tell(row, value, constraints=constraint_values)
    if case.noise and (best := select_incumbent(problem, history)):
        trial.record_recommendation(history.x[best.row])
    return history
