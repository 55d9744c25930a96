"""The UCI tables magic, adult, letter and spambase, as NAME.csv.gz with the label last."""

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.cache import hash_sources

SOURCE_HASH = hash_sources("solver/learning", "solver/kernels")


def make_synthetic_data(rows, rng):
    """Return 20 normal features, labels and the true probabilities."""
    x = rng.normal(size=(rows, 20))
    ridge = x @ np.random.default_rng(1).normal(size=20)
    probability = expit(2 * np.sin(x[:, 0] * x[:, 1]) + x[:, 2] * x[:, 3] + 2 * np.cos(ridge / 3))
    return x, (rng.random(rows) < probability).astype(int), probability


def load_table(path):
    """Return the features and labels, with text as integer codes, and the text columns' indices."""
    frame = pl.read_csv(path, infer_schema_length=None)
    categorical = [index for index, dtype in enumerate(frame.dtypes[:-1]) if dtype == pl.String]
    numbers = frame.with_columns(pl.col(pl.String).rank("dense")).to_numpy().astype(float)
    return numbers[:, :-1], np.unique(numbers[:, -1], return_inverse=True)[1], categorical


def split_rows(count):
    """Return training and test indices. Every fifth row of a fixed permutation is a test row."""
    order = np.random.default_rng(0).permutation(count)
    return np.delete(order, np.s_[4::5]), order[4::5]
