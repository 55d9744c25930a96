"""Record seeded trajectories of the search, or compare with a recording, to check a refactoring.

    python -m benchmarks.search.trajectories before.json    # records if the file is absent, and else compares

Trajectories depend on the rounding of the BLAS, so compare only recordings from one machine.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

from kernelsos.solver.problem import Assumptions, History, LinearConstraint, Parameter, Problem, Space
from kernelsos.solver.search import ask, select_incumbent


def evaluate_rastrigin(x, rng):
    return np.sum((x - 0.37) ** 2 - 0.1 * np.cos(19 * x))


def evaluate_rosenbrock(x, rng):
    return np.sum(100 * (4 * x[1:] - 2 - (4 * x[:-1] - 2) ** 2) ** 2 + (3 - 4 * x[:-1]) ** 2)


def evaluate_mixed(x, rng):
    return (np.log10(x[0]) + 2 + x[2] / 2) ** 2 + ((x[1] - 29) / 10) ** 2 + [2, 1, 0, 3][int(x[2])]


def create_cube(dim, *constraints):
    return Space(Space.from_bounds([(0, 1)] * dim).parameters, constraints)


MIXED = Space((Parameter("rate", 1e-6, 1, log=True), Parameter("n", 1, 40, step=1), Parameter.choice("c", 4)))
# name: objective, space, batch size, settings of the problem
SCENARIOS = {
    "continuous": (evaluate_rosenbrock, create_cube(3), 1, {"budget": 130}),
    "multimodal": (evaluate_rastrigin, create_cube(2), 1, {"budget": 130}),
    "slow": (
        lambda x, _: np.sum(np.abs(x - 0.3) ** 0.4) + 1e3 * np.ptp(x),
        create_cube(2),
        1,
        {"budget": 260},
    ),
    "mixed": (evaluate_mixed, MIXED, 1, {"budget": 60}),
    "linear": (evaluate_rastrigin, create_cube(3, LinearConstraint((1, 1, 1), 1, 1)), 1, {"budget": 40}),
    "constrained": (
        lambda x, _: (x.sum(), [np.sum((x - 0.8) ** 2) - 0.01]),
        create_cube(2),
        1,
        {"budget": 50},
    ),
    "noisy": (
        lambda x, rng: np.sum((x - 0.3) ** 2) + rng.normal(0, 0.02),
        create_cube(2),
        1,
        {"budget": 110},
    ),
    "failing": (lambda x, _: np.nan if x.sum() < 0.7 else x @ x, create_cube(2), 1, {"budget": 50}),
    "parallel": (evaluate_rastrigin, create_cube(3), 6, {"budget": 100}),
    "proof": (evaluate_rastrigin, create_cube(2), 1, {"budget": 50, "assume": Assumptions(curvature=40)}),
    "ksos": (evaluate_rastrigin, create_cube(2), 4, {"budget": 30, "method": "ksos"}),
}


def run_scenario(evaluate_trial, space, batch_size, settings):
    """Return the evaluated points, followed by the incumbent's row and value."""
    problem, rng = Problem(space=space, seed=1, **settings), np.random.default_rng(0)
    history, state = History.create_empty(len(space.parameters)), None
    while len((proposal := ask(problem, history, state, batch_size)).x):
        history, state = history.append_pending(proposal.x), json.loads(json.dumps(proposal.state))
        for row in np.flatnonzero(history.pending):
            outcome = evaluate_trial(history.x[row], rng)
            value, constraints = outcome if isinstance(outcome, tuple) else (outcome, ())
            history = history.tell(row, value, constraints=constraints)
    incumbent = select_incumbent(problem, history)
    return [*history.x.tolist(), [incumbent.row, incumbent.value]]


def main(path):
    start = time.process_time()
    trajectories = {name: run_scenario(*scenario) for name, scenario in SCENARIOS.items()}
    point_count = sum(map(len, trajectories.values())) - len(trajectories)
    print(f"{1000 * (time.process_time() - start) / point_count:.2f} ms of CPU time a point")
    if not path.exists():
        path.write_text(json.dumps(trajectories))
        return 0
    recorded = json.loads(path.read_text())
    for name, points in trajectories.items():
        differences = (
            i for i, pair in enumerate(zip(points, recorded[name], strict=False)) if pair[0] != pair[1]
        )
        print(
            f"{name}: {'identical' if points == recorded[name] else f'differs from row {next(differences)}'}"
        )
    return int(trajectories != recorded)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
