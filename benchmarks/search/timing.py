"""Processor time to choose a point. Nothing here is cached, so that both sides run on the same machine."""

import time

import numpy as np

from benchmarks.report import print_table
from benchmarks.search.cases import create_bbob_case
from benchmarks.search.driver import run_search
from benchmarks.search.peers import PEERS
from benchmarks.search.trial import Trial
from kernelsos.solver.problem import History, Problem, Space
from kernelsos.solver.search import ask

DIM = 5


def report_timing() -> None:
    optimizers, functions, budget = (run_search, PEERS["optuna-gp"]), (8, 21), 50 * DIM
    seconds = np.zeros(len(optimizers))
    for optimizer in optimizers:
        optimizer(Trial(create_bbob_case(1, DIM, 4), 15, 0))  # imports
    for function in functions:
        for i, optimizer in enumerate(optimizers):
            start = time.process_time()
            optimizer(Trial(create_bbob_case(function, DIM, 4), budget, 0))
            seconds[i] += time.process_time() - start
    own, peer_milliseconds = 1000 * seconds / (len(functions) * budget)
    print_table(
        ["ms a point", "kernelsos", "GPSampler", "Ratio"],
        [[f"d = {DIM}", f"{own:.1f}", f"{peer_milliseconds:.0f}", f"{peer_milliseconds / own:.0f}×"]],
    )
    print_table(
        ["Earlier results", "First point, ms", "Next 200, ms each"], map(_time_after_imports, (50, 500, 5000))
    )


def _time_after_imports(count: int) -> list[object]:
    case, times = create_bbob_case(21, DIM, 4), []
    x = np.random.default_rng(0).uniform(-5, 5, (count, DIM))
    history, state = History.from_values(x, [case.function(point) for point in x], imported=True), None
    problem = Problem(space=Space.from_bounds(case.bounds), budget=201, seed=0)
    for _ in range(problem.budget):
        start = time.process_time()
        proposal = ask(problem, history, state)
        times.append(1000 * (time.process_time() - start))
        history, state = (
            history.append_pending(proposal.x).tell(len(history), case.function(proposal.x[0])),
            proposal.state,
        )
    return [count, f"{times[0]:.0f}", f"{np.mean(times[1:]):.1f}"]
