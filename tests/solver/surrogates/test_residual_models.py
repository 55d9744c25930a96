"""The local and global models of a residual vector, against finite differences and SciPy's solvers."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, lsq_linear

from kernelsos.solver.search.gauss_newton import solve_box_qp
from kernelsos.solver.surrogates.global_residual_gp import GlobalResidualGP, fit_hyperparameters
from kernelsos.solver.surrogates.residual_model import (
    ResidualModelOptions,
    SeparateKernelModel,
    fit_shared_model,
)

OFFSETS = np.random.default_rng(0).uniform(-0.3, 0.3, (14, 3))
POINT = np.array([0.1, -0.05, 0.2])


def compute_differences(s):
    return np.expm1(s @ np.array([[1, 0, 2, -1], [0, 1, 1, 2], [0, 0, -1, 1]]))


@pytest.mark.parametrize("is_separate", [False, True])
def test_local_model_interpolates_and_has_the_right_jacobian(is_separate):
    model = fit_shared_model(OFFSETS, compute_differences(OFFSETS), ResidualModelOptions())
    model = SeparateKernelModel(model, ResidualModelOptions()) if is_separate else model
    values, jacobian = model.predict(POINT)
    assert model.predict(OFFSETS[3])[0] == pytest.approx(compute_differences(OFFSETS[3]), abs=1e-6)
    linear = POINT @ np.linalg.lstsq(OFFSETS, compute_differences(OFFSETS))[0]
    errors = np.linalg.norm([values, linear] - compute_differences(POINT), axis=1)
    assert errors[0] < errors[1] / 3
    assert jacobian == pytest.approx(approx_fprime(POINT, lambda s: model.predict(s)[0], 1e-6), abs=1e-4)


def test_pending_points_remove_the_gradient_variance_along_them():
    model = fit_shared_model(OFFSETS[:3], compute_differences(OFFSETS[:3]), ResidualModelOptions())
    before = model.compute_gradient_covariance(POINT, OFFSETS[:0])
    after = model.compute_gradient_covariance(POINT, POINT + np.outer([1, -1], [1e-3, 0, 0]))
    assert np.linalg.eigvalsh(before).min() > 0
    assert abs(after[0, 0]) < 1e-3 * before[0, 0]
    assert after[1, 1] > 0.05 * before[1, 1]


def test_global_model_finds_the_short_axis_and_has_the_right_gradient():
    u, times = np.random.default_rng(0).random((40, 2)), np.linspace(0, 1, 12)
    residuals = (1 + u[:, :1]) * np.sin(12 * u[:, 1:] * times) + 1
    model = GlobalResidualGP(u, residuals, fit_hyperparameters(u, residuals, None, 30))
    point = np.array([0.4, 0.6])
    expected = approx_fprime(point, lambda x: model.compute_envelope(x[None], 8)[0][0], 1e-6)
    assert model.lengths[0] > 3 * model.lengths[1]
    assert model.compute_envelope(point[None], 8)[1][0] == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("seed", range(10))
def test_box_qp_matches_bounded_least_squares(seed):
    rng = np.random.default_rng(seed)
    matrix, target = rng.normal(size=(9, 6)), rng.normal(size=9)
    lower, upper = -rng.random(6) * (rng.random(6) < 0.6), 0.3 * rng.random(6)
    expected = lsq_linear(matrix, target, (lower, upper), method="bvls").x
    assert solve_box_qp(matrix.T @ matrix, -target @ matrix, lower, upper) == pytest.approx(
        expected, abs=1e-9
    )
