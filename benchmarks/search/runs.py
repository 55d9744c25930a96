"""Cached runs, and their scores."""

import contextlib
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.cache import compute_cached, hash_sources
from benchmarks.search.cases import Case
from benchmarks.search.driver import run_search
from benchmarks.search.peers import PEERS
from benchmarks.search.trial import BudgetSpentError, Trial
from kernelsos.solver.arrays import Floats

TARGETS = np.logspace(2, -8, 51)  # COCO's
PRODUCT_NAME = "kernelsos"
VERSION = hash_sources("solver/search", "solver/surrogates", "solver/bounds")


@dataclass(frozen=True)
class Run:
    errors: Floats  # after each evaluation
    seconds: float  # of processor time


def run_optimizer(
    name: str, optimizer: Callable[[Trial], object], case: Case, budget: int, seed: int = 0
) -> Run:
    def compute_run() -> dict[str, Any]:
        trial, start = Trial(case, budget, seed, -np.inf if case.noise else TARGETS[-1]), time.process_time()
        with contextlib.suppress(BudgetSpentError), warnings.catch_warnings(action="ignore"):
            optimizer(trial)
        return {"errors": trial.errors, "seconds": time.process_time() - start}

    result = compute_cached(f"search/{name}/{case.name}-n{budget}-s{seed}", compute_run)
    return Run(np.pad(result["errors"], (0, budget - len(result["errors"])), "edge"), result["seconds"])


def run_peer(name: str, case: Case, budget: int, seed: int = 0) -> Run:
    return run_optimizer(name, PEERS[name], case, budget, seed)


def run_kernelsos(case: Case, budget: int, seed: int = 0, concurrency: int = 1, method: str = "auto") -> Run:
    optimizer = partial(run_search, concurrency=concurrency, method=method)
    return run_optimizer(f"{method}-{VERSION}-by-{concurrency}", optimizer, case, budget, seed)


def compute_scores(runs: Iterable[Run]) -> Floats:
    """The share of the targets reached, for each run and each count of evaluations."""
    return (np.array([r.errors for r in runs])[:, :, None] <= TARGETS).mean(axis=2)
