"""Fits with automatically selected settings."""

import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from kernelsos.solver import KernelLogisticRegression, KernelRidgeRegression, NonNegativeRegression
from kernelsos.solver.learning.encoding import Encoder, build_feature_curves


@parametrize_with_checks(
    [
        estimator_class(3.0, 1e-3, 40)
        for estimator_class in (KernelLogisticRegression, KernelRidgeRegression, NonNegativeRegression)
    ]
)
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_probabilities_are_accurate_with_irrelevant_and_badly_scaled_columns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 8))
    probability = expit(3 * x[:, 0] * x[:, 1])
    y, x = rng.random(6000) < probability, x * np.logspace(-6, 8, 8) + 1e3
    model = KernelLogisticRegression(centers=150).fit(x[:2000], y[:2000])
    loss = log_loss(y[2000:], model.predict_proba(x[2000:]))
    assert loss < log_loss(y[2000:], probability[2000:]) + 0.02
    assert model.report_.held_out_loss == pytest.approx(loss, abs=0.04)
    predicted, observed, rows = model.report_.calibration.T
    assert np.average(abs(predicted - observed), weights=rows) < 0.04
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(x), model.predict_proba(x))


def test_held_out_loss_is_at_chance_for_random_labels():
    rng = np.random.default_rng(0)
    model = KernelLogisticRegression().fit(rng.normal(size=(120, 30)), np.arange(120) % 2)
    assert model.report_.held_out_loss > 0.65


def test_spike_category_and_missing_value_are_learned():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.integers(0, 12, 1500), rng.integers(0, 6, 1500), rng.normal(size=(1500, 4))])
    x[rng.random(1500) < 0.1, 2] = np.nan
    y = (x[:, 0] == 7) | (x[:, 1] == 3) | np.isnan(x[:, 2])
    model = KernelLogisticRegression(centers=60, categorical=[1]).fit(x[:1000], y[:1000])
    assert model.score(x[1000:], y[1000:]) > 0.99
    one_by_one = np.vstack([model.predict_proba(row[None]) for row in x[:50]])
    np.testing.assert_allclose(one_by_one, model.predict_proba(x[:50]), atol=1e-6)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([[0], [1]], ["a", "b"]),
        ([[0], [0.1], [0.2], [5], [9], [9.1], [9.2]], [0, 0, 0, 1, 2, 2, 2]),
        ([[0, np.nan, 0]] * 5 + [[1e-150, np.nan, 1e-320]] * 5, [0] * 5 + [1] * 5),
    ],
)
def test_tiny_tables_are_fitted(x, y):
    assert KernelLogisticRegression().fit(x, y).predict(x).tolist() == y


def test_extreme_floats_are_encoded_without_overflow():
    cells = np.repeat([0, 5e-324, 1e-310, 0.5, 1, np.finfo(float).max], 10)[:, None]
    probes = np.array([[0], [1e-315], [0.7], [1e305]])
    for ranks in (False, True):
        encoder = Encoder(build_feature_curves(cells, np.ones(60), (), ranks=ranks))
        few, many = encoder(probes), encoder(np.vstack([probes, cells]))
        assert np.isfinite(many).all() and few[0] < few[3]
        np.testing.assert_allclose(few, many[:4])


@pytest.mark.parametrize(("unit", "weight"), [(1e-200, 1), (1e200, 1), (1, 1e307)])
def test_a_regression_does_not_depend_on_the_units_of_its_targets_or_weights(unit, weight):
    x = np.random.default_rng(0).normal(size=(250, 2))
    y = x[:, 0] + x[:, 1] ** 2
    plain = KernelRidgeRegression(1.0, 1e-5, 30).fit(x, y)
    scaled = KernelRidgeRegression(1.0, 1e-5, 30).fit(x, unit * y, np.full(250, weight))
    np.testing.assert_allclose(scaled.predict(x) / unit, plain.predict(x), atol=1e-4)
    assert scaled.report_.held_out_error / unit == pytest.approx(plain.report_.held_out_error, rel=1e-3)


def test_constant_columns_give_the_base_rate_and_a_constant_target_itself():
    x = np.ones((40, 2))
    assert KernelLogisticRegression().fit(x, np.arange(40) < 10).predict_proba(x)[0, 1] == pytest.approx(
        0.25, abs=0.01
    )
    assert KernelRidgeRegression().fit(np.eye(6), np.full(6, 3.0)).predict(np.eye(6)) == pytest.approx(3)
    assert NonNegativeRegression().fit(np.eye(6), np.zeros(6)).predict(np.eye(6)) == pytest.approx(
        0, abs=1e-3
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sigma": 0}, "sigma must be"),
        ({"lam": np.nan}, "lam must be"),
        ({"centers": 0}, "at least 1"),
        ({"centers": [[1, 2, 3]]}, "centers has 3 columns"),
        ({"kernel": "rbf"}, "unknown kernel 'rbf'"),
        ({"categorical": [0]}, "not the index of an integer column"),
        ({"categorical": [False]}, "list column indices"),
    ],
)
def test_invalid_setting_error_names_the_parameter(settings, message):
    with pytest.raises(ValueError, match=message):
        KernelLogisticRegression(**settings).fit([[0.5], [1]], [0, 1])


@pytest.mark.parametrize("settings", [{"centers": 100}, {"sigma": 0.5, "lam": 1e-6, "centers": 300}])
@pytest.mark.parametrize("is_discrete", [False, True])
def test_duplicate_rows_do_not_leak_into_held_out_error(settings, is_discrete):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 5, (120, 6)) if is_discrete else rng.normal(size=(120, 6))
    rows = rng.permutation(np.repeat(np.arange(120), rng.integers(2, 6, 120)))
    model = KernelLogisticRegression(**settings).fit(x[rows], rng.integers(0, 2, 120)[rows])
    assert model.report_.held_out_error > 0.3


def test_duplicate_rows_do_not_leak_into_regression_error():
    rng = np.random.default_rng(0)
    x, y = np.tile(rng.normal(size=(60, 1)), (6, 1)), np.tile(rng.normal(size=60), 6)
    assert KernelRidgeRegression(centers=100).fit(x, y).report_.held_out_error > 0.8 * y.std()


def test_recurring_combinations_of_discrete_columns_are_learned():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (400, 2))
    y = (x[:, 0] != x[:, 1]) ^ (rng.random(400) < 0.1)
    model = KernelLogisticRegression().fit(x, y)
    assert model.predict_proba([[0, 0], [0, 1]])[:, 1] == pytest.approx([0.1, 0.9], abs=0.07)
    assert model.report_.held_out_error == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("class_count", [3, 4])
def test_class_with_zero_weight_stays_in_classes(class_count):
    y = np.arange(60) % class_count
    x, is_weighted = np.random.default_rng(0).normal(y, 0.3)[:, None], y != 1
    model = KernelLogisticRegression(1.0, 1e-3).fit(x, y, 1.0 * is_weighted)
    expected = KernelLogisticRegression(1.0, 1e-3).fit(x[is_weighted], y[is_weighted]).predict_proba(x)
    assert model.classes_.tolist() == list(range(class_count))
    assert model.report_.confusion.shape == (class_count, class_count)
    np.testing.assert_allclose(model.predict_proba(x), np.insert(expected, 1, 0, axis=1), atol=1e-12)
