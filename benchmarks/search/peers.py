"""The other optimizers, with their defaults except where a setting is written here.

Local methods start at the centre, and restart at random points until the budget is spent.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import optimize

from benchmarks.search.trial import Trial
from kernelsos.solver.arrays import Floats


def _iter_start_points(trial: Trial) -> Iterator[Floats]:
    rng = np.random.default_rng(trial.seed)
    yield np.full(trial.case.dim, 0.5)
    while True:
        yield rng.random(trial.case.dim)


def _get_unit_bounds(trial: Trial) -> list[tuple[float, float]]:
    return [(0.0, 1.0)] * trial.case.dim


def _run_slsqp(trial: Trial) -> None:
    """In the problem's own units, where it does better than on the cube."""
    bounds, options = trial.case.bounds, {"ftol": 1e-11, "maxiter": 10**6}
    for start in _iter_start_points(trial):
        x0 = bounds[:, 0] + start * np.ptp(bounds, axis=1)
        optimize.minimize(
            lambda x: trial.evaluate_point(x)[0], x0, method="SLSQP", bounds=bounds, options=options
        )


def _run_cobyqa(trial: Trial) -> None:
    options = {"initial_tr_radius": 0.2, "final_tr_radius": 1e-9}
    for start in _iter_start_points(trial):
        optimize.minimize(
            trial.evaluate_unit_point, start, method="COBYQA", bounds=_get_unit_bounds(trial), options=options
        )


def _run_lq_cma(trial: Trial) -> None:
    import cma

    for run, start in enumerate(_iter_start_points(trial)):
        options = {"bounds": [0, 1], "seed": 1000 * trial.seed + run + 1, "verbose": -9}
        cma.fmin_lq_surr2(trial.evaluate_unit_point, start, 0.2, options)


def _run_pybads(trial: Trial) -> None:
    from pybads import BADS

    low, high = np.array(_get_unit_bounds(trial)).T
    for run, start in enumerate(_iter_start_points(trial)):
        options = {"uncertainty_handling": False, "display": "off", "random_seed": 1000 * trial.seed + run}
        BADS(trial.evaluate_unit_point, start, low, high, low + 0.01, high - 0.01, options=options).optimize()


def _run_direct(trial: Trial) -> None:
    optimize.direct(
        trial.evaluate_unit_point, _get_unit_bounds(trial), maxfun=10**6, maxiter=10**6, vol_tol=0, len_tol=0
    )


def _run_dual_annealing(trial: Trial) -> None:
    optimize.dual_annealing(
        trial.evaluate_unit_point, _get_unit_bounds(trial), x0=next(_iter_start_points(trial)), rng=trial.seed
    )


def _run_egobox(trial: Trial) -> None:
    import egobox

    def evaluate_batch(points: Floats) -> Floats:
        return np.array([[trial.evaluate_unit_point(u)] for u in points])

    starting = max(trial.case.dim + 1, 5)
    egor = egobox.Egor(np.array(_get_unit_bounds(trial)), n_doe=starting)
    egor.minimize(evaluate_batch, max_iters=trial.budget - starting, seed=trial.seed)


def _run_optuna(sampler: str, trial: Trial) -> None:
    import optuna

    def evaluate_trial(optuna_trial: optuna.Trial) -> float:
        x = [
            optuna_trial.suggest_int(f"x{i}", int(low), int(high))
            if i < trial.case.integers
            else optuna_trial.suggest_float(f"x{i}", low, high)
            for i, (low, high) in enumerate(trial.case.bounds)
        ]
        value, constraint_values = trial.evaluate_point(np.array(x, dtype=float))
        for i, limit in enumerate(constraint_values):
            optuna_trial.set_constraint(f"g{i}", limit)
        return value

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=trial.seed))
    study.optimize(evaluate_trial, n_trials=trial.budget)


PEERS: dict[str, Callable[[Trial], None]] = {
    "slsqp": _run_slsqp,
    "lq-cma": _run_lq_cma,
    "cobyqa": _run_cobyqa,
    "pybads": _run_pybads,
    "dual-annealing": _run_dual_annealing,
    "direct": _run_direct,
    "optuna-tpe": partial(_run_optuna, "TPESampler"),
    "optuna-gp": partial(_run_optuna, "GPSampler"),
    "egobox": _run_egobox,
}
