from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import approx_fprime

from kernelsos.solver.surrogates.hyperparameters import differentiate_likelihood, fit_surrogate
from kernelsos.solver.surrogates.local_gp import Hyperparameters, LocalGP, TrainingData
from kernelsos.solver.surrogates.options import KernelParameters, LocalGPOptions

OPTIONS, RNG = LocalGPOptions(), np.random.default_rng(0)
POINTS, OFFSET = RNG.normal(size=(40, 3)), RNG.normal(size=3)
DATA = TrainingData(POINTS, np.sin(POINTS).sum(axis=1))


@pytest.mark.parametrize("std_weight", [0, -2, 1])
def test_the_gradient_matches_finite_differences(std_weight):
    model = LocalGP(Hyperparameters(np.diag([2, 1, 0.5])), DATA, OPTIONS)

    def predict_bound(offset):
        mean, std = model.predict(offset[None])
        return mean[0] + std_weight * std[0]

    value, gradient = model.predict_with_gradient(OFFSET, std_weight)
    assert value == pytest.approx(predict_bound(OFFSET))
    assert gradient == pytest.approx(approx_fprime(OFFSET, predict_bound, 1e-6), abs=1e-4)


def test_the_likelihood_gradient_matches_finite_differences():
    data, (i, j) = replace(DATA, noise_weights=np.ones(40)), np.triu_indices(3)
    start = np.array(KernelParameters(warp_power=0.6))
    mapping = LocalGP(Hyperparameters(np.eye(3)), data, OPTIONS).mapping

    def compute_cost(change):
        """The negative restricted log likelihood of the heights, by dense algebra at a fixed data radius."""
        parameters, generator = KernelParameters(*start + change[:6]), np.zeros((3, 3))
        generator[i, j] = generator[j, i] = change[6:] / np.where(i == j, 1, 2**0.5)
        model = LocalGP(Hyperparameters(np.eye(3), parameters), data, OPTIONS)
        model._condition_on(POINTS @ mapping @ expm(generator / 2), model.targets, model.nuggets)
        inverse = np.linalg.inv(model.terms.kernel)
        precision = inverse - np.outer(inverse.sum(0), inverse.sum(0)) / inverse.sum()
        cost = 39 * np.log(model.targets @ precision @ model.targets) - np.linalg.slogdet(inverse)[1]
        log_jacobian = (parameters.warp_power - 1) * model.log_heights.sum() - 39 * parameters.log_warp_offset
        return (cost + np.log(inverse.sum())) / 2 - log_jacobian

    model = LocalGP(Hyperparameters(np.eye(3), KernelParameters(*start)), data, OPTIONS)
    expected = approx_fprime(np.zeros(12), compute_cost, 1e-6)
    assert differentiate_likelihood(model)[0] == pytest.approx(expected, abs=1e-3)


def test_the_metric_finds_a_rotated_ridge():
    normal = np.array([1, 2, -2]) / 3
    values = 100 * (POINTS @ normal) ** 2 + np.square(POINTS).sum(axis=1) + np.sin(POINTS @ normal)
    model = fit_surrogate(TrainingData(POINTS, values), Hyperparameters(np.eye(3)), 30, OPTIONS)
    directions, lengths, _ = np.linalg.svd(model.hyperparameters.metric)
    assert abs(directions[:, 0] @ normal) > 0.99
    assert lengths[0] > 4 * lengths[1]


def test_a_pending_point_loses_its_uncertainty_and_keeps_its_mean():
    model = LocalGP(Hyperparameters(np.eye(3)), DATA, OPTIONS)
    before, after = (
        model.predict(OFFSET[None]),
        model.condition_on_pending(OFFSET[None]).predict(OFFSET[None]),
    )
    assert after[0] == pytest.approx(before[0])
    assert after[1] < before[1] / 100


def test_under_rugged_values_the_metric_keeps_its_ridge_and_stays_isotropic_otherwise():
    rng, stretch = np.random.default_rng(1), np.eye(8) + 99 * np.full((8, 8), 1 / 8)
    v = rng.normal(size=(60, 8))
    data = TrainingData(v @ np.linalg.inv(stretch), np.square(v).sum(axis=1) * rng.uniform(0.7, 1.3, len(v)))
    model = fit_surrogate(data, Hyperparameters(stretch / 100 ** (1 / 8)), 200, OPTIONS)
    lengths = np.linalg.svd(model.hyperparameters.metric)[1]
    assert lengths[0] > 50 * lengths[1]
    assert lengths[1] < 4 * lengths[-1]
