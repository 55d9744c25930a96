"""A true certificate passes, and one with any field altered does not."""

import copy
import json
import random
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from kernelsos.solver.kernels import Sobolev
from kernelsos.solver.problem import Assumptions, History, LinearConstraint, Parameter, Problem, Space
from kernelsos.solver.result import compute_result
from kernelsos.solver.sdp import fit_sos
from kernelsos.solver.verify import verify

BOX = Space.from_bounds([(-1, 2), (0, 3)])
GRID = Space(
    (Parameter("a", 1, 4, step=1), Parameter("b", 1, 4, step=1)), (LinearConstraint((1, 1), high=6),)
)
KINDS = {
    "statistical": {},
    "maximize": {"maximize": True},
    "noisy": {"noisy": True},
    "limit": {"assume": Assumptions(min_value=1.05), "space": Space.from_bounds([(-1, 9), (0, 9)])},
    "lipschitz": {"assume": Assumptions(lipschitz=9)},
    "curvature": {"assume": Assumptions(curvature=3, value_error=1e-3)},
    "constrained": {
        "assume": Assumptions(curvature=3, lipschitz=9),
        "space": Space(BOX.parameters, (LinearConstraint((1, 1), low=1.5),)),
    },
    "enumeration": {"space": GRID, "noisy": False},
    "polynomial": {"assume": Assumptions(polynomial_degree=2)},
}
STATISTICAL_KINDS = ("statistical", "maximize", "noisy")


@cache
def create_certificate(kind):
    problem = Problem(**{"space": BOX, "budget": 100, "seed": 0, **KINDS[kind]})
    x = BOX.from_unit(np.random.default_rng(0).random((70, 2)))
    if kind == "enumeration":
        x = np.array([p for p in product(range(1, 5), repeat=2) if sum(p) <= 6], float)
    values = (x[:, 0] - 0.3) ** 2 + (x[:, 1] - 1.2) ** 2 + (kind != "polynomial") * np.sin(x[:, 0]) + 1
    values += (kind == "noisy") * np.random.default_rng(1).normal(0, 0.1, len(x))
    result = compute_result(problem, History.from_values(x, -values if problem.maximize else values))
    assert result.bound.kind == ("statistical" if kind in STATISTICAL_KINDS else "proven")
    return json.loads(json.dumps(result.certificate, allow_nan=False))


def mutate_field(certificate, path, change):
    certificate = parent = copy.deepcopy(certificate)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = change(parent[path[-1]])
    return certificate


def iterate_fields(node, path=()):
    """The path to every field, and to the first and last items of every list."""
    keys = node if isinstance(node, dict) else {0, len(node) - 1} if isinstance(node, list) and node else ()
    for key in keys:
        yield (*path, key), node[key]
        yield from iterate_fields(node[key], (*path, key))


@pytest.mark.parametrize("kind", KINDS)
def test_a_true_certificate_is_valid_and_says_what_it_assumes(kind):
    verification = verify(create_certificate(kind))
    assert verification.valid, verification.lines
    assert ("empirical" if kind in STATISTICAL_KINDS else "Proven") in " ".join(verification.lines)
    assert verification.lines[-1].startswith("Assumed: The bound covers")


@pytest.mark.parametrize("kind", KINDS)
def test_altering_any_field_is_caught(kind):
    certificate, missed = create_certificate(kind), []
    for path, value in iterate_fields(certificate):
        if isinstance(value, bool):
            changes = [lambda v: not v]
        elif isinstance(value, int):
            changes = [lambda v: v + 1]
        elif isinstance(value, float):
            changes = [lambda v: v + 0.03 * (abs(v) + 1), lambda v: v - 0.03 * (abs(v) + 1)]
        elif isinstance(value, str):
            changes = [lambda v: v[:-1]]
        elif isinstance(value, list) and value:
            changes = [lambda v: v[1:]]
        else:
            continue
        missed += [path for change in changes if verify(mutate_field(certificate, path, change)).valid]
    # A label, a looser allowance, or another valid proof of the same bound, is no forgery.
    harmless = {"name", "rounding", "tree", "probe", "constraints", "nodes"}
    assert [path for path in missed if harmless.isdisjoint(path) or "kernel" in path] == []


@pytest.mark.parametrize("kind", KINDS)
def test_the_smallest_change_to_any_value_or_to_the_bound_is_caught(kind):
    certificate = create_certificate(kind)
    key = "upper_bound" if kind == "maximize" else "lower_bound"
    paths = [("values", row) for row in range(0, len(certificate["values"]), 3)]
    for path, step in [*product(paths, [1e-4]), *product([("c",), (key, "value")], [-1e-7, 1e-7])]:
        assert not verify(mutate_field(certificate, path, lambda v, step=step: v + step)).valid, path


def test_a_statistical_bound_relabeled_as_proven_is_rejected():
    forged = copy.deepcopy(create_certificate("statistical"))
    forged["lower_bound"] |= {"kind": "proven", "confidence": 1.0}
    assert "statistical" in verify(forged).lines[1]


def test_a_proof_must_cover_the_whole_box():
    certificate = create_certificate("constrained")
    tree = certificate["cells"]["tree"]
    leaf = next(i for i, node in enumerate(tree) if isinstance(node, list))
    assert None in tree
    assert "left out" in verify(mutate_field(certificate, ("cells", "tree", leaf), lambda _: None)).lines[1]
    assert "do not cover" in verify(mutate_field(certificate, ("cells", "tree"), lambda t: t[:-1])).lines[1]
    loosened = mutate_field(create_certificate("enumeration"), ("constraints", 0, "max"), lambda v: v + 1)
    assert "never tried" in verify(loosened).lines[1]


@pytest.mark.parametrize("step", [0.25, 0.1, 1 / 3])
@pytest.mark.parametrize("limits", [(-np.inf, 1), (1, np.inf), (1, 1)])
def test_an_enumeration_cannot_leave_out_a_point_on_a_limit(step, limits):
    space = Space(tuple(Parameter(n, 0, 1, step) for n in "ab"), (LinearConstraint((1, 1), *limits),))
    x = space.enumerate_points()
    values = np.hypot(x[:, 0] - step, x[:, 1] - (1 - step))
    problem, kept = Problem(space=space, budget=len(x), seed=0, noisy=False), values > values.min()
    whole, short = (
        compute_result(problem, History.from_values(x[r], values[r])).certificate for r in (slice(None), kept)
    )
    forged = {key: field for key, field in short.items() if key != "margin"} | {
        "lower_bound": whole["lower_bound"] | {"value": min(short["values"])},
        "assume": whole["assume"],
        "enumeration": whole["enumeration"],
    }
    assert "enumeration" not in short and verify(whole).valid
    assert "never tried" in verify(forged).lines[1]


@pytest.mark.parametrize("kind", ["statistical", "curvature", "polynomial"])
def test_a_malformed_field_gets_a_message(kind):
    certificate = create_certificate(kind)
    for path in {path[:2] for path, _ in iterate_fields(certificate)}:
        for invalid_value in ("?", [[None]], {"a": 1}, float("nan"), -(10**400)):
            verification = verify(
                mutate_field(certificate, path, lambda _, invalid_value=invalid_value: invalid_value)
            )
            assert not verification.valid and len(verification.lines[1]) > 10, (path, invalid_value)
    assert "factor" in verify({k: v for k, v in certificate.items() if k != "factor"}).lines[1]


@pytest.mark.parametrize("other", [None, 3, "text", [], {}, {"format": "kernelsos-certificate/99"}])
def test_an_unknown_format_is_rejected(other):
    verification = verify(other)
    assert not verification.valid and "format" in verification.lines[1]


def test_random_mutation_never_raises_and_never_moves_a_valid_bound():
    rng = random.Random(0)
    invalid_value = [0, -1, 2, 1e-320, 1e308, -1e308, 10**30, True, None, [], [[]], [0] * 3000, "", "\ud800"]
    for _ in range(400):
        certificate = original = create_certificate(
            rng.choice(["statistical", "lipschitz", "enumeration", "polynomial"])
        )
        for _ in range(rng.choice([1, 2])):
            path, _ = rng.choice(
                [field for field in iterate_fields(certificate) if "tree" not in field[0][:-2]]
            )
            certificate = mutate_field(certificate, path, lambda _: copy.deepcopy(rng.choice(invalid_value)))
        verification = verify(certificate)
        assert "".join(verification.lines).encode()
        assert not verification.valid or certificate["lower_bound"] == original["lower_bound"]


def test_a_certificate_above_the_work_limit_is_rejected():
    slack = {"coefficients": [0.0, 0.0], "min": None, "max": 1.0}
    assert (
        "too large"
        in verify(
            mutate_field(create_certificate("constrained"), ("constraints",), lambda c: c + [slack] * 20_000)
        ).lines[1]
    )
    assert (
        "too large"
        in verify(
            mutate_field(create_certificate("statistical"), ("margin", "rows"), lambda r: r * 99)
        ).lines[1]
    )


def test_a_nystrom_reduction_is_checked():
    """The release wrote one for each history of over 2,000 points."""
    certificate = create_certificate("enumeration")
    u, scale = GRID.to_unit(np.array(certificate["points"])), certificate["scale"]
    best = min(certificate["values"])
    y = (np.array(certificate["values"]) - best) / scale
    model = fit_sos(u, y, Sobolev(smoothness=2.5), 1e-3, exact_up_to=5)
    sdp = {
        "rows": model.rows.tolist(),
        "kernel": model.kernel.to_dict(),
        "nugget": model.nugget,
        "gap": model.gap,
        "misfit": (y - model(u)).tolist(),
        "centres": model.reduction.centers.tolist(),
        "diagonal": model.reduction.diagonal.tolist(),
    }
    reduced = certificate | {
        "sdp": sdp,
        "lam": model.lam,
        "c": best + model.c * scale,
        "alpha": model.alpha.tolist(),
        "factor": (model.factor * scale**0.5).tolist(),
    }
    assert verify(reduced).valid
    assert not verify(mutate_field(reduced, ("sdp", "diagonal"), lambda d: [1e3 * v for v in d])).valid


def test_certificates_of_the_first_format_stay_valid():
    stored = json.loads((Path(__file__).parent / "format_1.json").read_text())
    assert [verify(certificate).valid for certificate in stored] == [True] * 4
