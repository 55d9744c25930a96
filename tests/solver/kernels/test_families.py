"""The kernels, against scikit-learn's and against their own definitions."""

import json

import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.metrics.pairwise import polynomial_kernel

from kernelsos.solver.kernels import Gaussian, Polynomial, Sobolev, create_kernel

X, Y = np.random.default_rng(0).normal(size=(2, 20, 3))
LENGTHS = (0.5, 1.0, 3.0)
KERNELS = [
    Gaussian(length=LENGTHS),
    Sobolev(),
    Sobolev(smoothness=2.2, length=2),
    Polynomial(degree=3, length=2),
]


@pytest.mark.parametrize("smoothness", [0.1, 0.5, 1, 1.5, 2, 2.5, 3.7, 20])
def test_sobolev_is_matern(smoothness):
    expected = Matern(LENGTHS, nu=smoothness)(X, Y)
    np.testing.assert_allclose(Sobolev(smoothness=smoothness, length=LENGTHS)(X, Y), expected, rtol=1e-11)


def test_gaussian_and_polynomial():
    np.testing.assert_allclose(Gaussian(length=LENGTHS)(X, Y), RBF(LENGTHS)(X, Y))
    np.testing.assert_allclose(Polynomial(degree=3, length=2)(X, Y), polynomial_kernel(X, Y, 3, 0.25, 1))


@pytest.mark.parametrize("smoothness", [0.01, 0.5, 1, 2.5, 7.3, 100, 1000.5])
def test_a_profile_falls_from_one_to_zero_without_overflow(smoothness):
    values = Sobolev(smoothness=smoothness).evaluate_profile(np.append(0, np.logspace(-300, 300, 61)))
    assert values[0] == 1 and values[-1] == 0 and (np.diff(values) <= 1e-12).all()


def test_a_smooth_sobolev_kernel_tends_to_the_gaussian():
    np.testing.assert_allclose(Sobolev(smoothness=500)(X, Y), Gaussian()(X, Y), atol=1e-3)


def test_points_that_nearly_coincide_keep_their_distance():
    assert 1 - Sobolev()(np.array([[1e3]]), np.array([[1e3 + 1e-8]]))[0, 0] == pytest.approx(1e-8, rel=1e-4)


@pytest.mark.parametrize("kernel", [Gaussian(), Sobolev(smoothness=1.5), Sobolev(smoothness=3.2)])
def test_the_slope_is_the_profiles_derivative(kernel):
    r2 = np.array([0.01, 0.5, 4])
    value, slope = kernel.evaluate_profile_and_slope(r2)
    np.testing.assert_allclose(value, kernel.evaluate_profile(r2))
    np.testing.assert_allclose(
        slope, (kernel.evaluate_profile(r2 + 1e-6) - kernel.evaluate_profile(r2 - 1e-6)) / 2e-6, rtol=1e-6
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_matrix_is_semidefinite_and_has_the_stated_diagonal(kernel):
    np.testing.assert_allclose(kernel(X, X).diagonal(), kernel.diagonal(X))
    assert np.linalg.eigvalsh(kernel(X, X))[0] > -1e-12


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_kernel_survives_json(kernel):
    assert create_kernel(json.loads(json.dumps(kernel.to_dict()))) == kernel


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "gaussian", "length": 0}, "length"),
        ({"name": "laplace", "length": [1, np.nan]}, "length"),
        ({"name": "sobolev", "smoothness": -1}, "smoothness"),
        ({"name": "polynomial", "degree": 1.5}, "degree"),
        ({"name": "cubic"}, "unknown kernel"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        create_kernel(settings)
