"""Test error, log loss and calibration with all defaults, beside gradient boosting and an SVC."""

import time
from functools import partial

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from benchmarks.cache import compute_cached
from benchmarks.learning.tables import SOURCE_HASH, load_table, split_rows
from benchmarks.report import print_table
from kernelsos.solver import KernelLogisticRegression
from kernelsos.solver.learning.report import compute_calibration

UCI = ["magic", "adult", "letter", "spambase"]
OTHERS = {
    "breast cancer": partial(load_breast_cancer, return_X_y=True),
    "digits": partial(load_digits, return_X_y=True),
    "clusters": partial(make_classification, 6000, 40, n_informative=8, n_classes=3, random_state=7),
}
MAX_SVC_ROWS = 20_000


def create_svc(categorical):
    """Return an SVC with C = 10 and Platt scaling fitted on three folds."""
    encoding = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), categorical), remainder=StandardScaler()
    )
    return make_pipeline(encoding, CalibratedClassifierCV(SVC(C=10), cv=3, ensemble=False))


MODELS = {
    "kernelsos": lambda categorical: KernelLogisticRegression(categorical=categorical),
    "boosting": lambda categorical: HistGradientBoostingClassifier(
        categorical_features=categorical or None, random_state=0
    ),
    "SVC": create_svc,
}


def score_model(model, x, y):
    train, test = split_rows(len(x))
    start = time.process_time()
    model.fit(x[train], y[train])
    seconds, probabilities = time.process_time() - start, model.predict_proba(x[test])
    predicted, observed, rows = compute_calibration(probabilities, y[test], np.ones(len(test))).T
    error, miscalibration = (
        np.mean(probabilities.argmax(axis=1) != y[test]),
        np.average(abs(predicted - observed), weights=rows),
    )
    return error, log_loss(y[test], probabilities), miscalibration, seconds


def iter_results(directory):
    for name in [*UCI, *OTHERS]:
        x, y, categorical = load_table(directory / f"{name}.csv.gz") if name in UCI else (*OTHERS[name](), [])
        for model, create_model in MODELS.items():
            if model != "SVC" or len(x) <= MAX_SVC_ROWS:
                key = f"learning/accuracy/{name}-{SOURCE_HASH if model == 'kernelsos' else model}"
                error, loss, miscalibration, seconds = compute_cached(
                    key, partial(score_model, create_model(categorical), x, y)
                )
                yield name, model, f"{error:.2%}", f"{loss:.3f}", f"{miscalibration:.3f}", f"{seconds:.1f}"


def main(directory):
    print_table(
        ["Table", "Model", "Error", "Log loss", "Calibration error", "Seconds"], iter_results(directory)
    )
