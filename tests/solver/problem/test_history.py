import numpy as np

from kernelsos.solver.problem import History


def test_a_value_that_is_not_finite_is_a_failure():
    history = (
        History.from_values(np.zeros((4, 1)), [1, np.nan, np.inf, -np.inf])
        .append_pending(np.ones((2, 1)))
        .tell(4, -np.inf)
    )
    assert history.failed.tolist() == [False, True, True, True, True, False]
    assert np.flatnonzero(history.succeeded).tolist() == [0]
    assert np.flatnonzero(history.pending).tolist() == [5]


def test_earlier_results_cost_no_budget_and_pending_ones_do():
    assert History.from_values([[0], [1]], [1, 2], imported=True).append_pending(np.ones((3, 1))).spent == 3


def test_telling_leaves_the_old_history_as_it_was():
    before = History.create_empty(1).append_pending(np.zeros((1, 1)))
    after = before.tell(0, 2.0, std_error=0.1, constraints=[1])
    assert before.pending[0] and np.isnan(before.values[0]) and before.constraints.size == 0
    assert (after.values[0], after.std_errors[0], after.pending[0]) == (2, 0.1, False)


def test_a_row_that_lacks_a_constraint_value_is_not_feasible():
    history = History.from_values([[0]], [1]).append_pending(np.ones((3, 1)))
    history = history.tell(2, 1, constraints=[0]).tell(1, 1, constraints=[-1, 1e-9])
    history = history.tell(3, 1, constraints=[0, -1])
    assert history.feasible.tolist() == [False, False, False, True]
    assert history.feasibility_unknown.tolist() == [True, False, True, False]


def test_a_row_that_is_told_again_keeps_nothing_of_its_old_result():
    history = (
        History.create_empty(1).append_pending(np.zeros((1, 1))).tell(0, 1, 0.1, constraints=[5]).tell(0, 2)
    )
    assert np.isnan(history.constraints).all() and np.isnan(history.std_errors[0])


def test_rows_can_be_selected_and_negated():
    history = History.from_values([[0], [1], [2]], [5, np.nan, 7]).select_rows(np.array([2, 0]))
    assert history.x.tolist() == [[2], [0]]
    assert (
        history.to_minimization(True).values.tolist() == [-7, -5]
        and history.to_minimization(False).values[0] == 7
    )
