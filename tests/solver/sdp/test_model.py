"""The sum-of-squares model, exact and reduced."""

import tracemalloc

import numpy as np
import pytest

from kernelsos.solver.kernels import Gaussian, Polynomial, Sobolev
from kernelsos.solver.sdp import fit_sos, solve_sdp


def sample_problem(n, d=2):
    u = np.random.default_rng(0).random((n, d))
    return u, np.square(u - 0.4).sum(axis=1) + 0.02 * np.cos(9 * u[:, 0])


def test_the_model_passes_through_the_values_and_stays_above_c():
    u, f = sample_problem(60)
    model = fit_sos(u, f, Sobolev(smoothness=2.5), 1e-3)
    np.testing.assert_allclose(model(u), f, atol=1e-8)
    assert model(np.random.default_rng(1).uniform(-1, 2, (1000, 2))).min() >= model.c


def test_z_is_nearer_to_the_minimizer_than_any_sample():
    u, _ = sample_problem(30)
    model = fit_sos(u, np.square(u - 0.4).sum(axis=1), Sobolev(smoothness=3.5, length=2), 1e-4)
    assert np.linalg.norm(model.z - 0.4) < np.linalg.norm(u - 0.4, axis=1).min() / 10


def test_of_identical_points_the_lowest_is_kept():
    model = fit_sos(np.array([[0.5], [0.1], [0.5], [0.5]]), np.array([3.0, 2, 1, 4]), Sobolev(), 1e-3)
    assert model.rows.tolist() == [1, 2] and model.nugget == 0


def test_scs_takes_a_subset_that_holds_the_best_point(monkeypatch):
    monkeypatch.setattr("kernelsos.solver.sdp.model.MAX_SCS_POINTS", 20)
    u, f = sample_problem(500)
    model = fit_sos(u, f, Sobolev(), 1e-3, backend="scs")
    assert len(model.rows) == 20 and f.argmin() in model.rows


@pytest.mark.parametrize("kernel", [Sobolev(), Sobolev(smoothness=2.5), Gaussian(length=0.3), Polynomial()])
def test_the_reduction_solves_the_matrix_that_it_states(kernel):
    u, f = sample_problem(250)
    model = fit_sos(u, f, kernel, 1e-3, exact_up_to=0)
    reduction, centers = model.reduction, u[model.reduction.centers]
    matrix = kernel(u, centers) @ np.linalg.solve(kernel(centers, centers), kernel(centers, u))
    assert reduction.missed == pytest.approx(1 - matrix.trace() / kernel.diagonal(u).sum(), abs=1e-9)
    dense = solve_sdp(matrix + np.diag(reduction.diagonal), f, 1e-3)
    assert model.alpha @ f == pytest.approx(dense.alpha @ f, abs=2e-6 * np.ptp(f))
    assert reduction.shift == pytest.approx(model.c - fit_sos(u, f, kernel, 1e-3).c)
    assert reduction.misfit == pytest.approx(np.sqrt(np.mean(np.square(model(u) - f))))
    assert f.argmin() in reduction.centers


def test_ten_thousand_points_use_less_memory_than_their_kernel_matrix():
    u, f = sample_problem(10_000)
    tracemalloc.start()
    model = fit_sos(u, f, Sobolev(smoothness=2.5, length=1.5), 1e-4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500e6 and model.gap <= 1e-6 * np.ptp(f)
    assert f.min() - 0.01 < model.c <= f.min() and len(model.reduction.diagonal) == 10_000


@pytest.mark.parametrize("u", [np.zeros(2), np.zeros((3, 1)), np.array([[0], [np.nan]])])
def test_invalid_points_are_rejected(u):
    with pytest.raises(ValueError, match="one finite point"):
        fit_sos(u, np.array([1.0, 2]), Sobolev(), 1e-3)
