"""The statistical bound: the best value, less a margin that a frozen rule computes from the history.

benchmarks/bounds fits the rule's coefficients, and measures how often the bound holds. docs/bound.md has the
method.
"""

import math

import numpy as np

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.bounds.coverage import MIN_CHOICE_POINTS, MIN_COVERAGE, get_reference
from kernelsos.solver.bounds.samples import BoundResult, BoundUnavailable, Noise, Samples
from kernelsos.solver.bounds.statistics import (
    Statistics,
    compute_noisy_statistics,
    compute_statistics,
    compute_typical_height,
)
from kernelsos.solver.surrogates.global_gp import MAX_TRAINING_POINTS
from kernelsos.solver.thinning import MIN_SEPARATION, thin_points
from kernelsos.solver.verify.rule import load_rule

CONFIDENCE = 0.95
PLATEAU_IQR_RATIO = 0.07  # on a plateau, the interquartile range is below this fraction of the median
NEGLIGIBLE_NOISE = 1e-4  # of the typical height: values with less noise are treated as exact


def get_min_point_count(d: int) -> int:
    """Return the minimum number of well-separated points for a bound in dimension `d`."""
    return 3 * d + 3


def compute_statistical_bound(
    samples: Samples, gain: float, noise: Noise | None
) -> BoundResult | BoundUnavailable:
    """Return the bound, or the reason why the samples support none.

    Args:
        samples: Must include a feasible one.
        gain: The predicted gain that is left in the best basin, in the user's units.
        noise: None for exact values.
    """
    if isinstance(rows := select_rows(samples), BoundUnavailable):
        return rows
    if noise and noise.std / samples.scale <= NEGLIGIBLE_NOISE * compute_typical_height(samples, rows):
        gain, noise = gain + noise.half_width + abs(noise.value - samples.best), None
    statistics = (
        compute_noisy_statistics(samples, rows, noise) if noise else compute_statistics(samples, rows)
    )
    margin = compute_margin(statistics, gain / samples.scale, bool(noise))
    best = noise.value if noise else samples.best
    value = math.nextafter((best / samples.scale - margin) * samples.scale, -math.inf)
    if not best - value < math.inf:
        return BoundUnavailable("The values vary too widely for a bound. More evaluations may help.")
    evidence = statistics.model_fields | {
        "coverage": samples.coverage,
        "statistics": statistics.values,
        "gain": gain,
    }
    return BoundResult(value, "margin", evidence, noise=noise)


def compute_margin(statistics: Statistics, gain: float, noisy: bool) -> float:
    """Apply the rule. `gain` and the margin are in units of `Samples.y`."""
    rule, values = load_rule(), statistics.values
    if noisy:
        margin = sum(weight * values[name] for name, weight in rule.noisy_weights.items())
    else:
        logs = {name: math.log(values[name] + offset) for name, offset in rule.offsets.items()}
        total = sum(
            math.exp(term.intercept + sum(power * logs[name] for name, power in term.exponents.items()))
            for term in rule.terms
        )
        margin = 1 / (1 / total + 1 / (rule.cap_factor * (1 + values["max_error"] + values["depth"])))
    return statistics.unit * margin + rule.gain_weight * gain


def select_rows(samples: Samples) -> Ints | BoundUnavailable:
    """Return well-separated samples from the lowest up, or the reason why they support no bound."""
    d = samples.space.dim
    rows = thin_points(
        samples.u, samples.y, MIN_SEPARATION * d**0.5, min(max(MAX_TRAINING_POINTS, 25 * d), 800)
    )
    if len(rows) < get_min_point_count(d):
        return BoundUnavailable(
            f"A bound needs values at {get_min_point_count(d)} well-separated points, and there are "
            f"{len(rows)}. More evaluations would help."
        )
    heights: Floats = samples.y[rows] - samples.y[rows[0]]
    low, median, high = np.quantile(heights, [0.25, 0.5, 0.75])
    if median == 0 or (high - low < PLATEAU_IQR_RATIO * median and (heights < median / 2).sum() <= d + 1):
        return BoundUnavailable(
            "The objective is nearly the same at most points, which says nothing of a well between them. "
            "More evaluations, a smaller box or assume.lipschitz would help."
        )
    return find_unsampled_region(samples) or rows


def find_unsampled_region(samples: Samples) -> BoundUnavailable | None:
    """Return which choice, or how large a region, the samples leave out, if that rules out a bound."""
    reference = get_reference(samples.space)
    for position in np.flatnonzero(reference.count_missing_choices(samples.evaluated_u))[:1].tolist():
        name = samples.space.parameters[reference.choices[position][0]].name
        return BoundUnavailable(
            f"A bound needs {MIN_CHOICE_POINTS} evaluations with each choice of {name}, and one has fewer. "
            "More evaluations would help."
        )
    if samples.coverage <= MIN_COVERAGE:
        return BoundUnavailable(
            f"A region of {1 - samples.coverage:.0%} of the box has no evaluation, and a bound needs every "
            f"region of {1 - MIN_COVERAGE:.0%} to have one. More evaluations would help."
        )
    return None
