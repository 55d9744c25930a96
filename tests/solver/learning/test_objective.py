"""Fits with given settings, against independent solvers."""

import numpy as np
import pytest
from scipy.special import expit, log_softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

from kernelsos.solver import KernelLogisticRegression, KernelRidgeRegression, NonNegativeRegression
from kernelsos.solver.kernels import Gaussian
from kernelsos.solver.learning import rows
from kernelsos.solver.learning.small import fit_dense_classifier


def make_noisy_data(count, classes=2, columns=3):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, columns))
    scores = 3 * np.sin(x @ rng.normal(size=(columns, classes))) + rng.gumbel(size=(count, classes))
    return x, scores.argmax(axis=1)


def compute_nystrom_features(x, centers, sigma):
    spectrum, vectors = np.linalg.eigh(rbf_kernel(centers, gamma=0.5 / sigma**2))
    is_significant = spectrum > 1e-12
    return rbf_kernel(x, centers, gamma=0.5 / sigma**2) @ (
        vectors[:, is_significant] / np.sqrt(spectrum[is_significant])
    )


def compute_risk(scores, y, weights):
    scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
    return np.average(-log_softmax(scores, axis=1)[np.arange(len(y)), y], weights=weights)


def compute_excess_objective(model, x, y, weights=None):
    """Return the model's objective minus that of scikit-learn's exact Newton solver."""
    gamma, centers, lam = 0.5 / model.sigma**2, model.centers_, model.lam
    scores = rbf_kernel(x, centers, gamma=gamma) @ model.coef_ + model.intercept_
    np.testing.assert_allclose(model.decision_function(x), scores, atol=1e-4)
    objective = compute_risk(scores, y, weights) + lam / 2 * np.vdot(
        model.coef_, rbf_kernel(centers, gamma=gamma) @ model.coef_
    )
    z, total = compute_nystrom_features(x, centers, model.sigma), len(y) if weights is None else weights.sum()
    reference = LogisticRegression(alpha=lam * total, solver="newton-cholesky", tol=1e-10, max_iter=500)
    reference.set_params(fit_intercept=model.fit_intercept).fit(z, y, weights)
    return (
        objective
        - compute_risk(reference.decision_function(z), y, weights)
        - lam / 2 * np.sum(reference.coef_**2)
    )


@pytest.mark.parametrize(
    ("classes", "lam", "intercept"), [(2, 1e-2, True), (2, 1e-6, False), (2, 1e-12, True), (4, 1e-6, True)]
)
def test_weighted_fit_reaches_the_minimum(classes, lam, intercept):
    (x, y), weights = make_noisy_data(600, classes), np.random.default_rng(1).uniform(0.1, 3, 600)
    model = KernelLogisticRegression(1.0, lam, x[:50], intercept, preprocess=False).fit(x, y, weights)
    assert model.report_.converged
    assert abs(compute_excess_objective(model, x, y, weights)) < 1e-6


def test_float32_fit_with_small_cache_reaches_the_minimum(monkeypatch):
    monkeypatch.setattr(rows, "CACHE_BYTES", 2**24)
    x, y = make_noisy_data(64_000, columns=6)
    model = KernelLogisticRegression(2.0, 1e-7, 80, preprocess=False).fit(x, y)
    assert abs(compute_excess_objective(model, x, y)) < 1e-4


def test_saturated_outliers_do_not_cause_false_convergence():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.5, (1500, 12)) * (rng.random((1500, 12)) < 0.3)
    y = 1 * (rng.random(1500) < expit(4 * np.sign(x[:, 0] - x[:, 1]) + x[:, 2]))
    model = KernelLogisticRegression(12.0, 1e-11, x[:200], preprocess=False).fit(x, y)
    assert model.report_.converged
    assert compute_excess_objective(model, x, y) < 1e-4


def test_on_separable_data_the_steps_grow_with_the_logarithm_of_lambda():
    x = np.random.default_rng(0).normal(size=(800, 2))
    y = 1 * (np.hypot(*x.T) > 1.1)
    for decades in (3, 6, 12):
        model = KernelLogisticRegression(1.0, 10.0**-decades, 60, preprocess=False).fit(x, y)
        assert model.report_.converged
        assert model.n_iter_ <= 4 * decades
    assert model.score(x, y) == 1


def test_duplicate_centers_do_not_change_the_model():
    x, y = make_noisy_data(300)
    once, twice = (
        KernelLogisticRegression(1.0, 1e-4, centers, preprocess=False).fit(x, y).decision_function(x)
        for centers in (x[:30], np.vstack([x[:30], x[:30]]))
    )
    np.testing.assert_allclose(once, twice, atol=1e-2)


def test_ridge_on_every_row_is_exact_kernel_ridge_with_its_effective_dimension():
    x, _ = make_noisy_data(200)
    y = 50 * np.sin(x.sum(axis=1))
    model = KernelRidgeRegression(1.0, 1e-4, x, fit_intercept=False, preprocess=False).fit(x, y)
    exact = KernelRidge(alpha=200e-4, kernel="rbf", gamma=0.5).fit(x, y)
    np.testing.assert_allclose(model.predict(x + 0.1), exact.predict(x + 0.1), atol=1e-2)
    spectrum = np.linalg.eigvalsh(rbf_kernel(x, gamma=0.5)) / 200
    assert model.report_.effective_dimension == pytest.approx(np.sum(spectrum / (spectrum + 1e-4)), rel=0.05)


def test_psd_model_is_non_negative_where_ridge_is_negative():
    x, grid = np.linspace(-3, 3, 120)[:, None], np.linspace(-30, 30, 3001)[:, None]
    y = np.maximum(0, 1 - x[:, 0] ** 2)
    psd, ridge = (
        estimator_class(0.5, 1e-6, 40, preprocess=False).fit(x, y)
        for estimator_class in (NonNegativeRegression, KernelRidgeRegression)
    )
    assert psd.report_.converged
    assert ridge.predict(grid).min() < 0 <= psd.predict(grid).min()
    assert np.std(psd.predict(x) - y) < 0.02


def test_dense_classifier_predicts_probability_of_true():
    x = np.linspace(0, 1, 30)[:, None]
    probabilities = fit_dense_classifier(x, x[:, 0] > 0.5, Gaussian(length=0.3), 1e-4).predict(
        np.array([[0.1], [0.9]])
    )[:, 1]
    assert probabilities == pytest.approx([0, 1], abs=0.05)


@pytest.mark.parametrize("classes", [2, 3])
def test_pytorch_gives_the_same_model(classes):
    pytest.importorskip("torch", reason="PyTorch comes with the gpu extra")
    x, y = make_noisy_data(3000, classes)
    plain, torch = (
        KernelLogisticRegression(1.0, 1e-5, 100, device=device).fit(x, y) for device in (None, "cpu")
    )
    np.testing.assert_allclose(torch.predict_proba(x), plain.predict_proba(x), atol=1e-3)
