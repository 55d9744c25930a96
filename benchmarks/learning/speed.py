"""CPU time to reach within 1e-4 of the minimum objective, compared with scikit-learn on Nystroem features.

A scikit-learn solver is stopped at its first sufficient objective value, so its convergence test is free. The
time of kernelsos is that of a whole `fit`, including the report.
"""

import time
import warnings
from contextlib import ExitStack, suppress
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.special import log_softmax
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.linear_model._linear_loss import LinearModelLoss

from benchmarks.cache import compute_cached
from benchmarks.learning.tables import SOURCE_HASH, load_table, make_synthetic_data, split_rows
from benchmarks.report import print_table
from kernelsos.solver import KernelLogisticRegression
from kernelsos.solver.kernels import Gaussian
from kernelsos.solver.learning.losses import Loss

CENTERS = 2000
CASES = [("magic", 2, 1e-6), ("letter", 3, 1e-6), ("synthetic", 5, 1e-9), ("spambase", 8, 1e-6)]


class StopSolverError(Exception):
    pass


def load_training_data(directory, name):
    if name == "synthetic":
        return make_synthetic_data(100_000, np.random.default_rng(0))[:2]
    x, y, _ = load_table(directory / f"{name}.csv.gz")
    train, _ = split_rows(len(x))
    return (x[train] - x[train].mean(axis=0)) / x[train].std(axis=0), y[train]


def time_kernelsos(x, y, sigma, lam, tolerance=Loss.tolerance):
    model = KernelLogisticRegression(sigma=sigma, lam=lam, centers=x[:CENTERS], preprocess=False)
    with patch.object(Loss, "tolerance", tolerance):
        start = time.process_time()
        model.fit(x, y)
        seconds = time.process_time() - start
    scores = model.decision_function(x)
    scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
    norm = np.vdot(model.coef_, Gaussian(length=sigma)(x[:CENTERS], x[:CENTERS]) @ model.coef_)
    return seconds, -log_softmax(scores, axis=1)[np.arange(len(y)), y].mean() + lam / 2 * norm


def time_scikit_learn(x, y, sigma, lam, target_objective):
    """Return each solver's seconds including the features, or None if an earlier solver was faster."""
    start = time.process_time()
    features = Nystroem(gamma=0.5 / sigma**2, n_components=CENTERS).fit(x[:CENTERS]).transform(x)
    feature_seconds, times, limit = time.process_time() - start, {}, 300.0

    def wrap_objective(method):
        def call(*args, **kwargs):
            output = method(*args, **kwargs)
            if (output[0] if isinstance(output, tuple) else output) <= target_objective:
                times[solver] = feature_seconds + time.process_time() - start
            if times[solver] or time.process_time() - start > limit:
                raise StopSolverError
            return output

        return call

    # With 26 classes, the Hessian that newton-cholesky forms would take 22 GB.
    for solver in ["newton-cg", "lbfgs"] + ["newton-cholesky"] * int(y.max() == 1):
        times[solver], start = None, time.process_time()
        with ExitStack() as stack, suppress(StopSolverError), warnings.catch_warnings(action="ignore"):
            for name in ("loss", "loss_gradient"):
                method = wrap_objective(getattr(LinearModelLoss, name))
                stack.enter_context(patch.object(LinearModelLoss, name, method))
            LogisticRegression(alpha=lam * len(x), solver=solver, tol=0, max_iter=10**5).fit(features, y)
        limit = min(limit, time.process_time() - start)
    return times


def iter_results(directory):
    for name, sigma, lam in CASES:
        case = (*load_training_data(directory, name), sigma, lam)
        min_objective = compute_cached(
            f"learning/speed/{name}-least", partial(time_kernelsos, *case, tolerance=2e-6)
        )[1]
        times = compute_cached(
            f"learning/speed/{name}-peers", partial(time_scikit_learn, *case, min_objective + 1e-4)
        )
        seconds, objective = compute_cached(
            f"learning/speed/{name}-{SOURCE_HASH}", partial(time_kernelsos, *case)
        )
        best, solver = min((value, solver) for solver, value in times.items() if value)
        cells = f"{best:.1f}", f"{seconds:.2f}", f"{best / seconds:.1f}", f"{objective - min_objective:.0e}"
        yield name, sigma, f"{lam:g}", solver, *cells


def main(directory):
    header = ["Table", "σ", "λ", "scikit-learn's best", "Its seconds", "Ours", "Ratio", "Our excess"]
    print_table(header, iter_results(directory))
