"""The proof by cells: select the rules that the samples support, then refine a tree of cells."""

import math
from dataclasses import replace

import numpy as np

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.bounds.cells.tree import CellTree, ScaledBox, get_cell_budget
from kernelsos.solver.bounds.cells.witnesses import CurvatureRule, LipschitzRule
from kernelsos.solver.bounds.samples import BoundResult, BoundUnavailable, Samples
from kernelsos.solver.problem import Assumptions
from kernelsos.solver.thinning import thin_points
from kernelsos.solver.verify.consistency import find_curvature_violation

MAX_WITNESSES = 1500
PRECISION = 0.02  # the fraction of the gap that may be due to stopping early


def create_rules(
    box: ScaledBox, t: Floats, y: Floats, assume: dict[str, float], scale: float
) -> dict[str, LipschitzRule | CurvatureRule]:
    """Create a rule per constant in `assume`, with values in units of `scale` and a longest side of 1."""
    longest = float(box.half_spans.max())
    sides, error = box.half_spans / longest, assume["value_error"] / scale
    rules: dict[str, LipschitzRule | CurvatureRule] = {}
    if "lipschitz" in assume:
        rules["lipschitz"] = LipschitzRule(t, y, sides, 2 * (assume["lipschitz"] * longest / scale), error)
    if "curvature" in assume:
        rules["curvature"] = CurvatureRule(
            t, y, sides, 4 * (assume["curvature"] * longest / scale * longest), error
        )
    return rules


def select_rules(
    samples: Samples, assume: Assumptions
) -> tuple[dict[str, LipschitzRule | CurvatureRule], Ints, list[BoundUnavailable]]:
    """Return the usable rules, the indices of their witnesses, and why each other rule is unusable."""
    named = {"lipschitz": assume.lipschitz, "curvature": assume.curvature}
    constants = {name: value for name, value in named.items() if value is not None}
    box, rows = ScaledBox.from_space(samples.space), np.arange(len(samples.y))
    if not constants or not box.free.any():
        return {}, rows, []
    t, numbers = (
        box.to_unit(samples.x),
        {**constants, "value_error": samples.get_value_error(assume.value_error)},
    )
    if len(rows) > MAX_WITNESSES:
        corners = np.flatnonzero(np.minimum(t, 1 - t).max(axis=1) < 1e-9)[:100]
        rows = np.union1d(
            corners, thin_points(t, samples.y, 0.3 * len(t) ** (-1 / t.shape[1]), MAX_WITNESSES)
        )
    rows = rows[~samples.feasibility_unknown[rows]]
    if not len(rows):
        rows = np.array([samples.lowest])
    rules, obstacles = create_rules(box, t[rows], samples.y[rows], numbers, samples.scale), []

    def find_contradiction(rule: LipschitzRule | CurvatureRule) -> list[int]:
        if isinstance(rule, LipschitzRule):  # pairs are cheap enough to try on every sample
            return replace(rule, t=t, y=samples.y).find_contradiction()
        return [int(row) for row in rows[rule.find_contradiction()]]

    for name, rule in list(rules.items()):
        description = f"the {'Lipschitz constant' if name == 'lipschitz' else name} of {constants[name]:g}"
        if not max(rule.constant, rule.error) < 1e100:
            obstacles.append(
                BoundUnavailable(f"Relative to these values, {description} is too large to prove anything.")
            )
        elif not get_cell_budget(samples.space, [rule]):
            obstacles.append(
                BoundUnavailable(f"There are too many parameters for a proof from {description}.")
            )
        elif rule.start is None:
            obstacles.append(
                BoundUnavailable(
                    f"A proof from {description} needs {t.shape[1] + 1} points that span the box."
                )
            )
        elif found := find_contradiction(rule):
            remedy = "Raise it, or assume.value_error if the values are rounded."
            obstacles.append(
                BoundUnavailable(
                    f"The evaluations contradict {description}, so it proves nothing. {remedy}", found
                )
            )
        else:
            continue
        del rules[name]
    return rules, rows, obstacles


def compute_cells_bound(
    samples: Samples, assume: Assumptions, tolerance: float | None
) -> list[BoundResult | BoundUnavailable]:
    """Return the bound that the assumed constants prove together, and an obstacle for each unusable one."""
    rules, rows, obstacles = select_rules(samples, assume)
    if not rules:
        return [*obstacles]
    if (rule := rules.get("curvature")) and len(rows) < len(samples.y):  # so far only witnesses were tested
        points = ScaledBox.from_space(samples.space).to_unit(samples.x) * rule.sides
        if violating := find_curvature_violation(points, samples.y, rule.constant, rule.error)[0]:
            reason = (
                f"The evaluations contradict the curvature of {assume.curvature:g}, so it proves nothing."
            )
            return [*obstacles, BoundUnavailable(reason, violating)]
    space, usable = samples.space, list(rules.values())
    tree = CellTree(ScaledBox.from_space(space), usable, get_cell_budget(space, usable))
    tree.refine_bound(PRECISION, -math.inf if tolerance is None else -tolerance / samples.scale * (1 - 1e-9))
    weakest = tree.leaves[tree.bound[tree.leaves].argmin()]
    value = samples.unscale_down(tree.bound[weakest])
    if not math.isfinite(value):
        return [
            *obstacles,
            BoundUnavailable("The points are too close together, or the constants too large, for a proof."),
        ]
    error = samples.get_value_error(assume.value_error)
    if value > samples.best + error:
        return [
            *obstacles,
            BoundUnavailable("The best value is lower than the assumed constants allow.", [samples.lowest]),
        ]
    evidence = {"tree": tree.serialize_nodes(rows), "rounding": float(tree.rounding[weakest])}
    used = {name: getattr(assume, name) for name in rules}
    return [
        *obstacles,
        BoundResult(min(value, samples.best), "cells", evidence, {**used, "value_error": error}),
    ]
