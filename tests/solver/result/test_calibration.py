"""Standard errors, correlations and identifiability."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

from benchmarks.calibration.nist import load_regressions
from kernelsos.solver import least_squares

TIMES = np.linspace(0, 3, 25)
NOISE = 0.01 * np.random.default_rng(0).normal(size=len(TIMES))
DESIGN = np.vander(TIMES, 3)


def compute_linear(x):
    return DESIGN @ (x - [0.2, 0.3, 0.5]) - NOISE


@pytest.mark.parametrize(
    "name", ["Misra1a", "Chwirut2", "Kirby2", "Rat43", "Roszman1", "Lanczos1", "Thurber"]
)
def test_std_errors_match_nist_certified_values(name):
    regression = load_regressions()[name]
    budget = 14 * len(regression.certified)
    result = least_squares(
        regression.compute_residuals, regression.parameters, budget=budget, x0=regression.starts[1], seed=0
    )
    # Lanczos1's residuals are rounding errors, so its variance is only known to that precision.
    scale = np.sqrt(result.fun / regression.sum_of_squares) if name == "Lanczos1" else 1
    assert result.x == pytest.approx(regression.certified, rel=1e-3)
    assert result.std_errors == pytest.approx(scale * regression.std_devs, rel=0.01, abs=0)
    assert result.calibration["unidentifiable"] == []


def test_declared_std_error_is_not_rescaled():
    result = least_squares(compute_linear, [(-5, 5)] * 3, budget=12, std_error=0.1, seed=0)
    covariance = 0.1**2 * np.linalg.inv(DESIGN.T @ DESIGN)
    errors = np.sqrt(covariance.diagonal())
    correlations = [list(row.values()) for row in result.calibration["correlations"].values()]
    assert result.std_errors == pytest.approx(errors, rel=1e-3)
    assert np.array(correlations) == pytest.approx(covariance / np.outer(errors, errors), abs=1e-3)


def test_equality_removes_a_degree_of_freedom():
    constraint = LinearConstraint([[1, 1, 1]], 1, 1)
    result = least_squares(
        compute_linear, [(-5, 5)] * 3, budget=15, std_error=0.1, constraints=constraint, seed=0
    )
    basis = np.array([[1, 0], [0, 1], [-1, -1]])
    covariance = 0.1**2 * basis @ np.linalg.inv(basis.T @ DESIGN.T @ DESIGN @ basis) @ basis.T
    assert result.std_errors == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-3)


@pytest.mark.parametrize("noise", [NOISE, 0], ids=["noisy data", "exact data"])
def test_product_and_unused_parameter_are_unidentifiable(noise):
    def compute_residuals(x):
        return x[0] * x[1] * np.exp(-x[2] * TIMES) - 2 * np.exp(-TIMES) - noise

    result = least_squares(compute_residuals, [(0.5, 4)] * 4, budget=45, std_error=0.01, seed=0)
    decay = np.exp(-result.x[2] * TIMES)
    jacobian = np.column_stack([decay, result.x[0] * result.x[1] * TIMES * decay]) / 0.01
    assert result.calibration["unidentifiable"] == ["x0", "x1", "x3"]
    assert result.calibration["std_errors"]["x3"] is None
    assert result.std_errors[2] == pytest.approx(np.linalg.inv(jacobian.T @ jacobian)[1, 1] ** 0.5, rel=0.02)


def test_printed_outputs_give_the_same_std_errors():
    def compute_residuals(x, digits):
        return (x[0] * np.exp(-x[1] * TIMES)).round(digits) - 2 * np.exp(-TIMES) - NOISE

    exact, printed = (
        least_squares(compute_residuals, [(0.5, 4)] * 2, budget=40, args=(n,), seed=0) for n in (15, 5)
    )
    assert printed.std_errors == pytest.approx(exact.std_errors, rel=0.02)


def test_too_few_evaluations_give_a_note():
    result = least_squares(compute_linear, [(-5, 5)] * 3, budget=3, seed=0)
    assert result.calibration is None
    assert np.isnan(result.std_errors).all()
    assert any("Standard errors need more evaluations" in note for note in result.notes)
