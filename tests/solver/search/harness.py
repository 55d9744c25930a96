"""Helpers that drive the search."""

import json

import numpy as np

from kernelsos.solver.problem import History, Problem, Space
from kernelsos.solver.search import ask
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.noise import detect_noise

BRANIN_BOUNDS = [(-5, 10), (0, 15)]


def evaluate_branin(x):
    valley = x[1] - 5.1 * x[0] ** 2 / (4 * np.pi**2) + 5 * x[0] / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10


def create_problem(space, budget, seed=0, **settings):
    return Problem(
        space=space if isinstance(space, Space) else Space.from_bounds(space),
        budget=budget,
        seed=seed,
        **settings,
    )


def run_search(f, space, *, count=1, history=None, target=-np.inf, **settings):
    """Drive the search as the service does, with its state as JSON. `f` may return (value, constraints)."""
    problem, state = create_problem(space, **settings), None
    history = history or History.create_empty(len(problem.space.parameters))
    while not (history.values <= target).any() and len((proposal := ask(problem, history, state, count)).x):
        history, state = (
            history.append_pending(proposal.x),
            json.loads(json.dumps(proposal.state, allow_nan=False)),
        )
        for row in np.flatnonzero(history.pending):
            outcome = f(history.x[row])
            value, constraints = outcome if isinstance(outcome, tuple) else (outcome, ())
            history = history.tell(row, value, constraints=constraints)
    proposed = history.x[~history.imported]
    assert problem.space.contains(proposed).all()
    repeat_count = len(proposed) - len(np.unique(proposed, axis=0))
    assert repeat_count <= (problem.noisy is not False) or detect_noise(SearchDataset(problem, history))
    return history


def count_evaluations_to_target(target, f, space, **settings):
    history = run_search(f, space, target=target, **settings)
    return len(history) if history.values.min() <= target else np.inf


def create_dataset(x, values, budget=1000, **settings):
    """Return the dataset of finished evaluations in the unit cube."""
    history = History.from_values(x, values)
    return SearchDataset(create_problem([(0, 1)] * history.x.shape[1], budget, **settings), history)
