import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from kernelsos.solver.kernels import Sobolev
from kernelsos.solver.surrogates.failure_classifier import FailureClassifier
from kernelsos.solver.surrogates.global_gp import condition_global_gp, fit_global_gp
from kernelsos.solver.surrogates.options import FailureOptions

POINTS = np.random.default_rng(0).random((30, 2))
VALUES = np.sin(5 * POINTS[:, 0]) + 3
KERNEL = Sobolev(smoothness=2.5, length=(0.3, 0.5))


def test_the_mean_matches_scikit_learn_with_a_vague_constant():
    reference = GaussianProcessRegressor(
        Matern([0.3, 0.5], nu=2.5) + ConstantKernel(1e6), alpha=1e-3, optimizer=None
    )
    expected = reference.fit(POINTS[5:], VALUES[5:]).predict(POINTS[:5])
    model = condition_global_gp(KERNEL, 1e-3, POINTS[5:], VALUES[5:])
    assert model.predict(POINTS[:5])[0] == pytest.approx(expected, abs=1e-5)


def test_a_leave_one_out_error_matches_a_refit():
    prediction = condition_global_gp(KERNEL, 1e-3, POINTS[1:], VALUES[1:]).predict(POINTS[:1])[0]
    errors = condition_global_gp(KERNEL, 1e-3, POINTS, VALUES).compute_loo_errors()[0]
    assert errors[0] == pytest.approx(VALUES[0] - prediction[0])


def test_an_irrelevant_axis_gets_a_long_length_scale():
    lengths = fit_global_gp(POINTS, VALUES).lengths
    assert lengths[1] > 5 * lengths[0]


def test_the_failure_classifier_excludes_the_failing_side():
    offsets = 2 * POINTS - 1
    is_failed = offsets[:, 0] > 0.4
    classifier = FailureClassifier(offsets[~is_failed], offsets[is_failed], np.eye(2), FailureOptions())
    assert (classifier(np.array([[-0.5, 0], [0, 0], [0.7, 0]])) > 0).tolist() == [False, False, True]
