import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kernelsos.solver.problem import History
from kernelsos.solver.search import SearchOptions, ask
from kernelsos.solver.search.state import dump_state, load_state
from tests.solver.search.harness import create_problem

# Release 0.1.0 on cos(14x) + x, during its second local search, with the point that it proposed next.
RELEASED = json.loads(Path(__file__).with_name("state_version_4.json").read_text())
HISTORY, PROBLEM = History.from_values(RELEASED["x"], RELEASED["values"]), create_problem([(0, 1)], 60)


def test_a_released_state_keeps_its_minima_and_its_local_search():
    proposal = ask(PROBLEM, HISTORY, RELEASED["state"])
    assert proposal.state["minima"] == RELEASED["state"]["minima"] != []
    assert proposal.x[0] == pytest.approx(RELEASED["next"][0], abs=1e-4)
    assert ask(PROBLEM, HISTORY, None).state["minima"] == []


def test_a_state_survives_json():
    document = ask(PROBLEM, HISTORY, RELEASED["state"]).state
    length = len(HISTORY) + 1
    assert dump_state(load_state(json.loads(json.dumps(document)), length), length) == document
    assert load_state(document, length - 1) is None


def test_options_change_the_search_without_patching():
    options = SearchOptions()
    options = replace(options, initial_design=replace(options.initial_design, step_length=0.1))
    points = ask(PROBLEM, History.create_empty(1), None, 3, options).x
    assert np.sort(points[:, 0]) == pytest.approx([0.4, 0.5, 0.6])
