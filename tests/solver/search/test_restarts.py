import numpy as np

from kernelsos.solver.search.restarts import propose_space_filling_point, select_restart_point
from tests.solver.search.harness import create_dataset

POINTS = np.linspace(0.3, 0.6, 13)[:, None]
TWO_BASINS = create_dataset(POINTS, np.cos(2 * np.pi * (POINTS[:, 0] - 0.4625) / 0.125) + POINTS[:, 0])
LOWER_MINIMUM, HIGHER_MINIMUM = 4, 9  # at 0.4 and 0.525


def test_a_point_behind_a_ridge_is_selected_over_one_in_a_known_basin():
    assert select_restart_point(TWO_BASINS, [3, 5, HIGHER_MINIMUM], [LOWER_MINIMUM]) == HIGHER_MINIMUM


def test_no_point_is_selected_once_both_basins_are_known():
    assert select_restart_point(TWO_BASINS, [3, 5, 8, 10], [LOWER_MINIMUM, HIGHER_MINIMUM]) is None


def test_a_space_filling_point_avoids_the_sampled_region():
    assert abs(propose_space_filling_point(TWO_BASINS, np.random.default_rng(0))[0] - 0.45) > 0.3
