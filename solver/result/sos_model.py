"""The certificate's kernel sum-of-squares model of the lowest feasible values.

It is one small SDP. Its c predicts the minimum less well than the search's surrogate does (docs/bound.md), so
neither the estimate nor the bound uses it.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelsos.solver.arrays import Ints
from kernelsos.solver.bounds.samples import Samples
from kernelsos.solver.kernels import Sobolev
from kernelsos.solver.problem import Problem
from kernelsos.solver.sdp import ConvergenceError, SosModel, fit_sos
from kernelsos.solver.thinning import select_separated

SMOOTHNESS, LAMBDA = 2.5, 1e-4
MAX_POINTS = 40
MIN_SPACING = 2e-3  # between the points of the SDP, in the unit cube
OUTLIER_RATIO = 1e4  # times the median height: a penalty this large would dominate the fit


@dataclass(frozen=True)
class SosRecord:
    c: float  # to be minimized, in the user's units
    fields: dict[str, Any]  # the rest of the SDP, as the certificate holds it
    notes: list[str]


def record_sos_model(problem: Problem, samples: Samples) -> SosRecord:
    u, y, feasible = samples.u, samples.y, np.flatnonzero(samples.feasible)
    rows = select_separated(u, feasible[np.argsort(y[feasible], kind="stable")], MIN_SPACING, MAX_POINTS)
    rows = rows[y[rows] <= OUTLIER_RATIO * (np.median(y[rows]) or np.inf)]
    model, notes = _fit_native_model(samples, rows), []
    if problem.backend != "native":
        try:
            model = fit_sos(u[rows], y[rows], model.kernel, model.lam, backend=problem.backend)
        except ConvergenceError as error:
            notes.append(f"The certificate's SDP is the native solver's, since: {error}")
    if model.c and samples.unscale_down(model.c) == -np.inf:  # the best value is about the lowest float
        rows = np.array([samples.lowest])
        model = _fit_native_model(samples, rows)
    sdp = {
        "rows": rows[model.rows].tolist(),
        "kernel": model.kernel.to_dict(),
        "nugget": model.nugget,
        "gap": model.gap,
        "misfit": (y - model(u)).tolist(),
    }
    factor = model.factor * samples.scale**0.5
    fields = {"lam": model.lam, "alpha": model.alpha.tolist(), "factor": factor.tolist(), "sdp": sdp}
    return SosRecord(samples.unscale_down(model.c) if model.c else samples.best, fields, notes)


def _fit_native_model(samples: Samples, rows: Ints) -> SosModel:
    """Fit `rows`, or the first of them alone if the solver does not converge."""
    u, y = samples.u[rows], samples.y[rows]
    length = 2 * float(np.sqrt(np.square(u - u[0]).sum(axis=1).mean())) or 1.0
    with suppress(ConvergenceError):
        return fit_sos(u, y, Sobolev(smoothness=SMOOTHNESS, length=length), LAMBDA)
    return fit_sos(u[:1], y[:1], Sobolev(), 1.0)
