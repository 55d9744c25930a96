"""The solvers, each run on a case until it is solved or the budget is spent."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, count

import numpy as np
from scipy.optimize import least_squares

from benchmarks.calibration.problems import Case
from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem import History, Output, Problem, Space
from kernelsos.solver.search import ask

MAX_RESIDUAL = 1e50  # the peers get this in place of one that is larger, or not a number


class StopRunError(Exception):
    """Ends a peer's run."""


def run_search(case: Case, budget: int, target: float) -> tuple[Problem, History]:
    """Run this product's search until a value is at most `target`."""
    d, outputs = len(case.start), (Output("residuals", measured=0),)
    space, guess = Space.from_bounds([(0, 1)] * d), tuple(case.start.tolist())
    problem = Problem(space=space, budget=budget, seed=0, outputs=outputs, first_guess=guess)
    history, state = History.create_empty(d), None
    while not (history.values <= target).any() and len((proposal := ask(problem, history, state)).x):
        residuals, state = case.compute_residuals(proposal.x[0]), proposal.state
        with np.errstate(over="ignore"):
            value = float(residuals @ residuals)
        recorded = residuals if np.isfinite(value) else ()
        history = history.append_pending(proposal.x).tell(len(history), value, residuals=recorded)
    return problem, history


def _run_dfols(compute_residuals: Callable[[Floats], Floats], start: Floats) -> None:
    import dfols

    bounds = np.zeros(len(start)), np.ones(len(start))
    dfols.solve(compute_residuals, start, bounds=bounds, maxfun=10**5, do_logging=False)


def _run_scipy(compute_residuals: Callable[[Floats], Floats], start: Floats) -> None:
    least_squares(compute_residuals, start, bounds=(0, 1), diff_step=1e-6)


PEERS = {"DFO-LS": _run_dfols, "SciPy": _run_scipy}


def run_peer(name: str, case: Case, budget: int) -> list[float]:
    """Return the values of a peer, which restarts from a random point whenever it has converged."""
    values, rng = list[float](), np.random.default_rng(0)

    def compute_residuals(u: Floats) -> Floats:
        residuals = np.nan_to_num(case.compute_residuals(u.clip(0, 1)), nan=MAX_RESIDUAL)
        residuals = residuals.clip(-MAX_RESIDUAL, MAX_RESIDUAL)
        values.append(float(residuals @ residuals))
        if values[-1] <= case.target or len(values) == budget:
            raise StopRunError
        return residuals

    with suppress(StopRunError), warnings.catch_warnings(action="ignore"):
        for start in chain([case.start], (rng.random(len(case.start)) for _ in count())):
            PEERS[name](compute_residuals, start.copy())
    return values
