"""Every solution is checked by duality, and small ones against a general conic solver."""

from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import solve_triangular

from kernelsos.solver import minimize, solve_sdp
from kernelsos.solver.kernels import Gaussian, Polynomial, Sobolev
from kernelsos.solver.sdp import ConvergenceError


def evaluate_objective(u):
    return np.cos(7 * u).sum(axis=1) + np.square(u - 0.3).sum(axis=1)


def sample_problem(n, d, kernel, seed=0):
    u = np.random.default_rng(seed).random((n, d))
    return kernel(u, u), evaluate_objective(u)


def solve_and_verify(K, f, lam, tol=1e-6, **settings):
    """Solve, and assert that the primal and dual points are feasible and have the stated gap."""
    solution, n = solve_sdp(K, f, lam, tol=tol, **settings), len(f)
    root, spread = np.linalg.cholesky(K + solution.nugget * np.eye(n)), np.ptp(f)
    rounding = 4 * np.spacing(abs(solution.c)) * np.abs(solution.alpha).sum()
    np.testing.assert_allclose(
        np.square(solution.factor).sum(axis=1), f - solution.c, rtol=1e-9, atol=rounding
    )
    assert solution.alpha.sum() == pytest.approx(1, abs=1e-11 * np.abs(solution.alpha).sum())
    assert np.linalg.eigvalsh(np.eye(n) + (root.T * solution.alpha / lam) @ root)[0] > -1e-6
    cost = lam * np.square(solve_triangular(root, solution.factor, lower=True)).sum()
    assert solution.alpha @ (f - solution.c) + cost == pytest.approx(
        solution.gap, abs=tol * spread / 5 + rounding
    )
    assert 0 <= solution.gap <= tol * spread and solution.c <= f.min()
    return solution


@pytest.mark.parametrize(
    "kernel", [Sobolev(length=0.5), Sobolev(smoothness=1.5, length=0.3), Gaussian(length=0.25)]
)
@pytest.mark.parametrize("lam", [1e-1, 1e-2])
def test_it_agrees_with_scs_on_the_program_as_published(kernel, lam):
    K, f = sample_problem(15, 2, kernel)
    phi, c, B = np.linalg.cholesky(K).T, cp.Variable(), cp.Variable((15, 15), PSD=True)
    fits = cp.diag(phi.T @ B @ phi) == f - c
    value = cp.Problem(cp.Maximize(c - lam * cp.trace(B)), [fits]).solve(cp.SCS, eps=1e-7, max_iters=10_000)
    solution = solve_and_verify(K, f, lam, tol=1e-9)
    assert solution.nugget == 0
    assert solution.alpha @ f == pytest.approx(value, abs=1e-5)
    assert solution.c == pytest.approx(c.value, abs=1e-4)
    np.testing.assert_allclose(solution.alpha, fits.dual_value, atol=1e-3)


@pytest.mark.parametrize(
    "kernel", [Sobolev(), Gaussian(length=0.3), Gaussian(length=2), Polynomial(degree=3)]
)
def test_the_scs_back_end_reaches_the_same_gap(kernel):
    K, f = sample_problem(25, 2, kernel)
    by_scs = solve_and_verify(K, f, 1e-3, backend="scs")
    native = solve_and_verify(K + by_scs.nugget * np.eye(25), f, 1e-3)
    assert native.nugget or by_scs.alpha @ f == pytest.approx(native.alpha @ f, abs=2e-6 * np.ptp(f))


@pytest.mark.parametrize("seed", range(400))
def test_ties_clusters_duplicates_and_singular_matrices(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([1, 2, 3, 5, 10, 20, 40, 80]), rng.choice([1, 2, 3, 10])
    u = rng.random((n, d))
    clustered = u[0] + (u - 0.5) * 10 ** rng.uniform(-9, 0, (n, 1))
    u = [u, clustered, np.round(4 * u) / 4, u[rng.integers(n, size=n)] + 1e-13 * u][seed % 4]
    f = evaluate_objective(u)
    quadratic, spike = np.square(u - u[0]).sum(axis=1), -1.0 * (np.arange(n) == 0)
    f = [f, np.maximum(f, np.median(f)), np.round(f), np.exp(4 * f), quadratic, spike, rng.random(n)][
        seed % 7
    ]
    length = 10 ** rng.uniform(-1.3, 0.5) * d**0.5
    kernel = rng.choice(
        [
            Gaussian(length=length),
            Sobolev(length=length),
            Sobolev(length=length, smoothness=2.5),
            Polynomial(),
        ]
    )
    solve_and_verify(kernel(u, u), f, 10 ** rng.uniform(-9, 1), tol=rng.choice([1e-3, 1e-6, 1e-6, 1e-8]))


@cache
def run_search(d):
    history = minimize(lambda x: evaluate_objective(x[None])[0], [(0, 1)] * d, budget=160, seed=0).history
    return history.x, history.values


@pytest.mark.parametrize("d", [2, 4])
@pytest.mark.parametrize("kernel", [Sobolev(), Sobolev(smoothness=2.5), Gaussian(length=0.3)])
@pytest.mark.parametrize("lam", [1e-2, 1e-5])
def test_a_real_search_history(d, kernel, lam):
    u, f = run_search(d)
    assert solve_and_verify(kernel(u, u), f, lam).nugget < 1e-5


@pytest.mark.parametrize(
    ("d", "kernel", "lam", "ranks"),
    [
        (5, Sobolev(), 1e-3, (1, 1)),
        (3, Gaussian(length=0.12), 1e-3, (2, 4)),
        (3, Gaussian(length=0.2), 1e-3, (5, 60)),
    ],
)
def test_each_method_gives_a_low_rank_factor(d, kernel, lam, ranks):
    solution = solve_and_verify(*sample_problem(300, d, kernel), lam)
    assert solution.nugget == 0 and ranks[0] <= solution.factor.shape[1] <= ranks[1]


@pytest.mark.parametrize("seed", range(10))
def test_a_smooth_kernel_reaches_a_tight_gap(seed):
    solve_and_verify(*sample_problem(100, 3, Gaussian(length=0.3), seed), 1e-3)


def test_a_sum_of_squares_with_tied_zeros_needs_no_larger_nugget():
    u = np.round(4 * np.random.default_rng(0).random((40, 3))) / 4
    u[1] = u[0]
    assert solve_and_verify(Polynomial()(u, u), np.square(u - u[0]).sum(axis=1), 0.02).nugget < 1e-8


def test_constant_values():
    solution = solve_and_verify(np.ones((4, 4)), np.full(4, 2.0), 1e-3)
    assert (solution.c, solution.gap) == (2, 0) and solution.nugget > 0


@pytest.mark.parametrize(
    ("scale", "shift", "size"), [(1e-200, 0, 1), (1e300, 0, 1), (1, 1e6, 1), (1, 0, 1e-30)]
)
def test_units_do_not_matter(scale, shift, size):
    K, f = sample_problem(30, 2, Gaussian(length=0.2))
    plain, moved = solve_sdp(K, f, 1e-3), solve_sdp(size * K, scale * f + shift, size * 1e-3)
    assert (moved.c - shift) / scale == pytest.approx(plain.c, abs=1e-3)
    assert moved.alpha @ f == pytest.approx(plain.alpha @ f, abs=1e-5)


def test_the_input_is_not_modified_and_may_be_lists_or_single_precision():
    K, f = sample_problem(30, 2, Gaussian())
    before = K.copy(), f.copy()
    assert solve_sdp(K, f, 1e-3).c == solve_sdp(K.tolist(), f.tolist(), 1e-3).c
    assert np.array_equal(K, before[0]) and np.array_equal(f, before[1])
    assert solve_and_verify(K.astype(np.float32), f, 1e-3).nugget > 1e-9


@pytest.mark.parametrize("backend", ["native", "scs"])
def test_an_unreachable_gap_raises_convergence_error(backend):
    with pytest.raises(ConvergenceError, match="raise tol"):
        solve_sdp(*sample_problem(8, 2, Gaussian()), 1e-2, tol=1e-18, backend=backend)


@pytest.mark.parametrize("lam", [1e12, 1e20, 1e100, 1e200, 1e308])
def test_a_lambda_that_dominates_the_values_raises_convergence_error(lam):
    with pytest.raises(ConvergenceError, match="lower lam"):
        solve_sdp(*sample_problem(8, 2, Gaussian(length=0.2)), lam)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"f": [1, np.nan]}, r"f\[1\]"),
        ({"f": []}, "at least one value"),
        ({"f": [1, 2, 3]}, "3 × 3"),
        ({"K": [[1, np.inf], [np.inf, 1]]}, "finite"),
        ({"K": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"K": [[1, 2], [2, 1]]}, "semidefinite"),
        ({"K": -np.eye(2)}, "semidefinite"),
        ({"lam": 0}, "lam"),
        ({"tol": np.nan}, "tol"),
        ({"backend": "mosek"}, "backend"),
        ({"f": np.arange(201), "backend": "scs"}, "at most 200"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        solve_sdp(**{"K": np.eye(2), "f": [1, 2], "lam": 1e-3} | changes)
