"""The evaluated point to report as the minimizer. Under noise, a surrogate selects it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from kernelsos.solver.problem import History, Problem
from kernelsos.solver.problem.incumbent import find_best_row
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.local_models import fit_and_recenter
from kernelsos.solver.search.local_search import resume_local_search
from kernelsos.solver.search.noise import detect_noise
from kernelsos.solver.search.state import LocalSearchState
from kernelsos.solver.surrogates.local_gp import Hyperparameters, LocalGP

INTERVAL_QUANTILE = 0.975


@dataclass(frozen=True)
class Incumbent:
    row: int
    value: float  # under noise, the posterior mean
    observed: float
    interval: tuple[float, float] | None = None  # the 95% interval of the noise-free value
    noise: float = 0.0  # the standard deviation of one evaluation

    @property
    def noisy(self) -> bool:
        return self.noise > 0


def select_incumbent(problem: Problem, history: History) -> Incumbent | None:
    """Return the best feasible evaluated point, or None if there is none."""
    if (row := find_best_row(problem.space, history, problem.maximize)) is None:
        return None
    dataset = SearchDataset(problem, history.to_minimization(problem.maximize))
    sign, value = -1 if problem.maximize else 1, float(history.values[row])
    if not dataset.eligible[row] or dataset.in_feasibility_phase or not detect_noise(dataset):
        return Incumbent(row, value, value)
    if fit := fit_incumbent_model(dataset):
        model, local = fit
        mean, std = model.predict(np.zeros((1, dataset.dim)))
        row, scale = local.center, model.target_scale * dataset.scale
        value, noise = sign * float(model.to_values(mean)[0]) * dataset.scale, model.noise_std * scale
        degrees = max(int(dataset.eligible.sum()) // 2, 1)
        margin = float(stdtrit(degrees, INTERVAL_QUANTILE) * std[0]) * scale
        # The posterior ignores the surrogate's bias, which its distance from the point's own mean estimates.
        margin += abs(sign * value - float(dataset.average_replicates(dataset.y)[row]) * dataset.scale)
    else:
        row, value, noise, margin = _summarize_replicates(dataset)
        value *= sign
    interval = (value - margin, value + margin) if noise else None
    return Incumbent(row, value, float(history.values[row]), interval, noise)


def fit_incumbent_model(
    dataset: SearchDataset, start: dict[str, Hyperparameters] | None = None
) -> tuple[LocalGP, LocalSearchState] | None:
    """Fit a noisy surrogate, centered on the point of least posterior mean. It needs three points.

    Args:
        start: The hyperparameters of the previous such fit, from which a single iteration suffices.
    """
    rows = dataset.usable_rows
    if len(np.unique(dataset.representatives[rows])) < 3 or not np.ptp(dataset.y[rows]):
        return None
    local = resume_local_search(dataset, dataset.best_row, noisy=True)
    if start:
        local = replace(local, hyperparameters=start, fit_iteration_count=1)
    _, local = fit_and_recenter(dataset, local)
    return fit_and_recenter(dataset, local)  # the first fit was centered on the lowest observation


def _summarize_replicates(dataset: SearchDataset) -> tuple[int, float, float, float]:
    """Return the row of least sample mean, that mean, the noise, and the 95% half-width."""
    means = dataset.average_replicates(dataset.y)
    row = int(np.where(dataset.eligible, means, np.inf).argmin())
    values = dataset.y[dataset.representatives == dataset.representatives[row]]
    noise, degrees = (
        (dataset.std_errors[row], np.inf) if dataset.std_errors[row] > 0 else (0.0, len(values) - 1)
    )
    if not noise and degrees:
        noise = values.std(ddof=1)
    margin = stdtrit(degrees or 1, INTERVAL_QUANTILE) * noise / len(values) ** 0.5
    return row, float(means[row]) * dataset.scale, float(noise) * dataset.scale, float(margin) * dataset.scale
