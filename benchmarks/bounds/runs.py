"""The training and held-out suites, and their cached histories.

Delete benchmarks/.cache/bounds after a change to the search, and its records after one to the statistics.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from benchmarks.bounds import generated, problems
from benchmarks.bounds.classical import CLASSICAL
from benchmarks.cache import compute_cached
from kernelsos.solver.problem import History, Parameter, Problem, Space
from kernelsos.solver.search import ask
from kernelsos.solver.search.options import DEFAULT_OPTIONS

TRAINING_NAMES, HELD_OUT_NAMES = sorted(CLASSICAL)[::2], sorted(CLASSICAL)[1::2]
SEARCH_COUNT, RANDOM_DESIGN_COUNT = 510, 200  # training runs, each on a problem of its own
MISSED = 0.01  # of R: a run that ends further above the minimum has missed it
LAST_TARGET = 1e-8  # of COCO. A run that serves only for its score ends there.


@dataclass(frozen=True)
class RunSpec:
    case: tuple  # the name of a generated family or of a function in `problems`, and its arguments
    budget: int  # times the number of parameters
    seed: int
    tolerance: float | None = None  # in R. It steers the search, and does not stop it.
    noise: float = 0.0  # the standard deviation, in R
    method: str = "auto"  # or "random" for uniform points, or "uncovered" for the search without coverage

    def create_case(self):
        name, *arguments = self.case
        if name in generated.FAMILIES:
            return generated.generate_case(name, *arguments)
        return getattr(problems, name)(*arguments)


@dataclass(frozen=True)
class Run:
    spec: RunSpec
    problem: Problem
    history: History
    true_values: np.ndarray  # without the noise
    minimum: float
    spread: float  # R
    descent_length: int  # the rows up to the end of the first local search, or 0 if it did not end


def create_problem(spec, space, spread):
    return Problem(
        space=space,
        budget=spec.budget * len(space.parameters),
        seed=spec.seed,
        tolerance=spec.tolerance and spec.tolerance * spread,
        noisy=True if spec.noise else None,
    )


def simulate_run(spec):
    case, rng = spec.create_case(), np.random.default_rng(spec.seed)
    problem, options = create_problem(spec, case.space, case.spread), DEFAULT_OPTIONS
    options = replace(options, restarts=replace(options.restarts, use_coverage=spec.method != "uncovered"))
    history, state, true_values, descent_length = (
        History.create_empty(len(case.space.parameters)),
        None,
        [],
        0,
    )
    while len(history) < problem.budget:
        if spec.method == "random":
            x = case.space.from_unit(rng.random((1, case.d)))
        else:
            proposal = ask(problem, history, state, options=options)
            x, state = proposal.x, proposal.state
            descent_length = descent_length or len(history) * bool(state["minima"])
        if not len(x):
            break
        true_values.append(float(case.f(x[0])))
        value = true_values[-1] + spec.noise * case.spread * rng.normal()
        constraints = [case.constraint(x[0])] if case.constraint else []
        history = history.append_pending(x).tell(len(history), value, constraints=constraints)
        if spec.method == "uncovered" and value - case.minimum <= LAST_TARGET:
            break
    return {
        "parameters": [
            [p.name, p.low, p.high, p.step, p.log, p.categorical, p.active_if] for p in case.space.parameters
        ],
        "x": history.x.tolist(),
        "values": history.values.tolist(),
        "constraints": history.constraints.tolist(),
        "true_values": true_values,
        "minimum": float(np.min(true_values, where=history.feasible, initial=case.minimum)),
        "spread": case.spread,
        "descent_length": descent_length,
    }


def get_run_key(spec):
    return "-".join(map(str, [*spec.case, spec.budget, spec.seed, spec.tolerance, spec.noise, spec.method]))


def load_run(spec):
    stored = compute_cached(f"bounds/histories/{get_run_key(spec)}", lambda: simulate_run(spec))
    space = Space(tuple(Parameter(*fields) for fields in stored["parameters"]))
    history = History.from_values(stored["x"], stored["values"])
    return Run(
        spec,
        create_problem(spec, space, stored["spread"]),
        replace(history, constraints=np.array(stored["constraints"])),
        np.array(stored["true_values"]),
        *(stored[key] for key in ("minimum", "spread", "descent_length")),
    )


def draw_training_spec(index, method="auto"):
    """Return training run `index`. One in six is on a classical function, and one in nine is noisy."""
    rng = np.random.default_rng([index, len(method)])
    d = int(rng.choice([1, 2, 3, 4, 5, 8], p=[0.14, 0.48, 0.22, 0.06, 0.085, 0.015]))
    family = str(rng.choice([*generated.FAMILIES, "bowl", "ripples", "basins", "blend"]))
    case = (
        ("classical", str(rng.choice(TRAINING_NAMES)), index) if rng.random() < 1 / 6 else (family, d, index)
    )
    budget = int(rng.choice([20, 30, 50] if d > 1 else [30, 50]))
    noise = round(float(generated.draw_log_uniform(rng, 0.002, 0.2)), 4) if rng.random() < 1 / 9 else 0.0
    tolerance = float(rng.choice([0.001, 0.01, 0.1])) if rng.random() < 0.2 and method == "auto" else None
    return RunSpec(case, budget, index, tolerance, noise, method)


def list_training_specs():
    searches = [draw_training_spec(index) for index in range(SEARCH_COUNT)]
    return searches + [draw_training_spec(100_000 + index, "random") for index in range(RANDOM_DESIGN_COUNT)]


def list_held_out_cases():
    """Return the cases of each suite that the fit never sees, each with its seed."""
    suites = {
        "bbob": [("bbob", f, *shape) for shape in ((2, 4), (5, 4)) for f in range(1, 25)],
        "Classical": [("classical", name, 7) for name in HELD_OUT_NAMES],
        "CEC 2022": [
            *(("cec2022", f, 2) for _, f in product(range(2), range(1, 13)) if f not in (6, 7, 8)),
            *(("cec2022", f, 10) for f in range(1, 13)),
        ],
        "Many-affine bbob": [("many_affine", 2 if i <= 20 else 5, i) for i in range(1, 27)],
        "GKLS": [("gkls", d, 40 + k) for d, k in product((2, 3), range(3))],
    }
    return {name: [(case, seed) for seed, case in enumerate(cases)] for name, cases in suites.items()}
