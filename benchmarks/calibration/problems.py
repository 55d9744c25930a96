"""The benchmark's problems. Each is posed on the unit cube, with a start and a known minimum."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from benchmarks.cache import compute_cached
from benchmarks.calibration.models import Model
from benchmarks.calibration.nist import Regression, load_regressions
from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem import Space

NOISE_FRACTION = 0.02  # of each curve's standard deviation
RELATIVE_TOLERANCE = 1e-3  # a value this far above the minimum solves a calibration


@dataclass(frozen=True)
class Case:
    name: str
    compute_residuals: Callable[[Floats], Floats]
    start: Floats
    minimum: float
    target: float  # a value at or below it solves the problem
    has_one_basin: bool = False


def iter_calibrations(
    models: dict[str, Model], instance_count: int, *, misspecified: bool = False
) -> Iterator[Case]:
    for name, model in models.items():
        for instance in range(instance_count):
            yield create_calibration(
                f"{name}-{instance}{'-misspecified' * misspecified}", model, misspecified
            )


def create_calibration(name: str, model: Model, misspecified: bool) -> Case:
    """Draw the true parameters and the noise, seeded by `name`. The search starts at the center.

    Misspecified data are a mixture of two simulations, with a drift of up to three standard errors. The
    minimum is the best of SciPy's fits from the truth, the center and two random points. A problem has one
    basin if those four agree.
    """
    rng, d = np.random.default_rng(zlib.crc32(name.encode())), len(model.ranges)
    truth = rng.uniform(0.1, 0.9, d)
    curves = model.compute_curves(truth)
    std_errors = NOISE_FRACTION * curves.std(axis=1, keepdims=True)
    measured = curves + std_errors * rng.normal(size=curves.shape)
    if misspecified:
        measured += 0.3 * (model.compute_curves((truth + rng.normal(0, 0.1, d)).clip(0, 1)) - curves)
        measured += (
            3 * std_errors * np.linspace(-1, 1, curves.shape[1]) * rng.uniform(-1, 1, std_errors.shape)
        )

    def compute_residuals(u: Floats) -> Floats:
        return np.asarray((model.compute_curves(u) - measured) / std_errors).ravel()

    def fit_references() -> list[float]:
        starts = [truth, np.full(d, 0.5), *rng.random((2, d))]
        settings = {"bounds": (0, 1), "diff_step": 1e-5, "ftol": 1e-6, "max_nfev": 40}
        return [2 * least_squares(compute_residuals, start, **settings).cost for start in starts]

    values = compute_cached(f"calibration/minima/{name}", fit_references)
    target = min(values) * (1 + RELATIVE_TOLERANCE)
    return Case(name, compute_residuals, np.full(d, 0.5), min(values), target, max(values) <= target)


def iter_nist_cases() -> Iterator[Case]:
    """Yield each regression from both NIST starts. Lanczos1 is left out: its minimum is rounding."""
    for name, regression in load_regressions().items():
        space, minimum = Space(tuple(regression.parameters)), regression.sum_of_squares

        def compute_residuals(u: Floats, regression: Regression = regression, space: Space = space) -> Floats:
            return regression.compute_residuals(space.from_unit(u[None])[0])

        for index, start in enumerate(space.to_unit(regression.starts) if name != "Lanczos1" else ()):
            yield Case(
                f"{name}-{index + 1}", compute_residuals, start, minimum, minimum * (1 + RELATIVE_TOLERANCE)
            )


def iter_more_wild_cases() -> Iterator[Case]:
    """Yield the 53 problems of Moré and Wild, as optimagic defines them, with the target τ = 1e-5.

    They have no bounds, so each gets a cube around its start, of half-width 2·max(‖x₀‖∞, ‖x* − x₀‖∞, 1).
    """
    from optimagic.benchmarking.more_wild import MORE_WILD_PROBLEMS

    for name, fields in MORE_WILD_PROBLEMS.items():
        if len(start := np.array(fields["start_x"], dtype=float)) > 12:  # optimagic's own addition
            continue
        solution = (
            start if fields["solution_x"] is None else np.nan_to_num(np.array(fields["solution_x"], float))
        )
        width = 4 * max(abs(start).max(), abs(solution - start).max(), 1)

        def compute_residuals(
            u: Floats, fun: Any = fields["fun"], start: Floats = start, width: float = width
        ) -> Floats:
            with np.errstate(all="ignore"):
                return np.asarray(fun(start + width * (u - 0.5)), dtype=float)

        center, minimum = np.full(len(start), 0.5), fields["solution_criterion"]
        target = minimum + 1e-5 * (np.square(compute_residuals(center)).sum() - minimum)
        yield Case(name, compute_residuals, center, minimum, target)
