from dataclasses import replace

import numpy as np
import pytest

from kernelsos.solver.search.state import OBJECTIVE, LocalSearchState
from kernelsos.solver.search.training_data import build_objective_data, select_training_rows
from kernelsos.solver.surrogates.local_gp import Hyperparameters
from tests.solver.search.harness import create_dataset

DATASET = create_dataset(
    [[0.5, 0.5], [0.7, 0.5], [0.5, 0.6], [0.55, 0.5], [0.9, 0.9], [0.7, 0.5]], [1, 2, 3, np.nan, 0, 4]
)
STATE = LocalSearchState(center_history=(0,), own_rows=(0, 1, 2, 3), context_rows=(4,), radius=0.1)


def test_failed_rows_and_better_rows_of_other_basins_are_left_out():
    assert select_training_rows(DATASET, STATE, noisy=False).tolist() == [0, 2, 1]


def test_rows_are_sorted_in_the_metric():
    state = replace(STATE, hyperparameters={OBJECTIVE: Hyperparameters(np.diag([0.5, 2]))})
    assert select_training_rows(DATASET, state, noisy=False).tolist() == [0, 1, 2]


def test_under_noise_better_rows_stay_and_replicates_are_averaged():
    rows = select_training_rows(DATASET, replace(STATE, own_rows=(0, 5, 1, 2)), noisy=True)
    data = build_objective_data(DATASET, STATE, rows, noisy=True)
    assert rows.tolist() == [0, 2, 1, 4]
    assert data.values * DATASET.scale == pytest.approx([1, 3, 3, 0])
    assert data.noise_weights.tolist() == [1, 1, 0.5, 1]
