"""Fit the statistical bound's rule to the training runs, and write solver/verify/rule.json.

    python -m benchmarks.bounds.fit

The exponents minimize the log gap plus a penalty on false bounds. It also prints a cross-validation, in
which each family of functions is predicted by a fit to other families.
"""

import json
from collections import Counter
from itertools import product

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from benchmarks.bounds.records import load_records
from benchmarks.bounds.runs import MISSED, list_training_specs
from benchmarks.cache import ROOT
from benchmarks.report import print_table

OFFSETS = {
    "dimension": 0.0,
    "separated_count": 0.0,
    "depth": 1e-3,
    "near_error": 1e-4,
    "median_error": 1e-4,
    "max_error": 1e-4,
    "relative_error": 1e-4,
    "near_height": 1e-6,
    "max_ridge": 1e-3,
    "relative_ridge": 3e-3,
    "other_minima": 0.2,
    "quadratic_error": 1e-4,
}
SIGNS = np.array([-1 if name == "separated_count" else 1 for name in OFFSETS])  # of the exponents
TERM_COUNT, FOLD_COUNT = 2, 4
CAP_FACTOR, GAIN_WEIGHT = 2.0, 2.0
MISSED_PENALTY, FALSE_PENALTY, WEIGHT_DECAY = 8, 10, 0.03
NEGLIGIBLE_MARGIN = 1e-4  # of the typical height: the loss rewards no smaller one
SAFETY_SHIFT = 0.5  # added to the logarithm of the first term
HELD_UNDER_NOISE = 0.96  # the target on the noisy training runs


class Table:
    """The training records of exact values, by column."""

    def __init__(self, pairs):
        specs, records = zip(*pairs, strict=True)
        self.unit, self.gain, self.error = (
            np.array([r[key] for r in records]) for key in ("unit", "gain", "error")
        )
        statistics = {name: np.array([r["statistics"][name] for r in records]) for name in OFFSETS}
        logs = np.log([statistics[name] + offset for name, offset in OFFSETS.items()]).T
        self.means, self.scales = logs.mean(axis=0), SIGNS * logs.std(axis=0)
        self.inputs = np.column_stack([(logs - self.means) / self.scales, np.ones(len(logs))])
        self.log_cap = np.log(CAP_FACTOR * (1 + statistics["max_error"] + statistics["depth"]))
        self.targets = np.log(np.maximum((self.error - GAIN_WEIGHT * self.gain) / self.unit, 1e-5))
        self.is_search, self.is_missed = np.array([s.method == "auto" for s in specs]), self.error > MISSED
        self.seeds = np.array([spec.seed for spec in specs])
        families = [spec.case[spec.case[0] == "classical"] for spec in specs]
        ranks = {family: rank for rank, (family, _) in enumerate(Counter(families).most_common())}
        self.folds = np.array([ranks[family] % FOLD_COUNT for family in families])

    def compute_gaps(self, log_terms):
        return self.unit * np.exp(combine_terms(log_terms, self.log_cap)) + GAIN_WEIGHT * self.gain


def combine_terms(log_terms, log_cap):
    return -np.logaddexp(-np.logaddexp.reduce(log_terms, axis=1), -log_cap)


def fit_terms(table, mask):
    """Return the coefficients of `table.inputs` in each term's logarithm, with the steepest term first."""
    inputs, targets, log_cap, is_missed = (
        v[mask] for v in (table.inputs, table.targets, table.log_cap, table.is_missed)
    )
    weights = np.where(table.is_search[mask], 1, 0.5)
    missed_weights, gap_weights = weights * is_missed, weights * np.where(is_missed, 0.3, 1)
    penalties = (
        MISSED_PENALTY * missed_weights / missed_weights.sum() + FALSE_PENALTY * weights / weights.sum()
    )
    gap_weights, floor = gap_weights / gap_weights.sum(), np.log(NEGLIGIBLE_MARGIN)

    def compute_loss(flat):
        coefficients = flat.reshape(-1, TERM_COUNT)
        log_terms, exponents = inputs @ coefficients, np.vstack([coefficients[:-1], np.zeros(TERM_COUNT)])
        margins = combine_terms(log_terms, log_cap)
        shortfalls = np.logaddexp(0, targets - margins)
        loss = gap_weights @ np.logaddexp(margins, floor) + penalties @ np.log1p(shortfalls)
        slopes = gap_weights * expit(margins - floor) - penalties * expit(targets - margins) / (
            1 + shortfalls
        )
        slopes *= -np.expm1(margins - log_cap)
        gradient = inputs.T @ (slopes[:, None] * softmax(log_terms, axis=1)) + 2 * WEIGHT_DECAY * exponents
        return loss + WEIGHT_DECAY * np.square(exponents).sum(), gradient.ravel()

    start = np.vstack([np.tile([0.6, 0.05], (len(OFFSETS), 1)), [-1, -6]]).ravel()
    bounds = [(0, None)] * (len(start) - TERM_COUNT) + [(None, None)] * TERM_COUNT
    return minimize(compute_loss, start, jac=True, bounds=bounds).x.reshape(-1, TERM_COUNT)


def cross_validate(table):
    log_terms = np.zeros((len(table.folds), TERM_COUNT))
    for is_held_out in (table.folds == fold for fold in range(FOLD_COUNT)):
        log_terms[is_held_out] = table.inputs[is_held_out] @ fit_terms(table, ~is_held_out)
    return log_terms


def compute_held_at_stop(table, gaps):
    """Return how often the bound holds at a run's shortest prefix whose gap is within a tolerance."""
    held = []
    for tolerance in (0.003, 0.01, 0.03, 0.1):
        rows = np.flatnonzero(table.is_search & (gaps <= tolerance))  # prefixes are listed longest first
        held += dict(zip(table.seeds[rows], (gaps >= table.error)[rows], strict=True)).values()
    return np.mean(held)


def report_cross_validation(table):
    """Print what each shift of the first term's logarithm gains and costs."""
    log_terms, rows = cross_validate(table), []
    for shift in (0, SAFETY_SHIFT, 1.5, 2.25):
        gaps = table.compute_gaps(log_terms + np.array([shift, 0]))
        held, is_found = gaps >= table.error, table.is_search & ~table.is_missed
        rates = held[table.is_search].mean(), held[table.is_search & table.is_missed].mean()
        figures = (*rates, compute_held_at_stop(table, gaps), np.median(gaps[is_found]))
        rows.append([shift, *(f"{figure:.3g}" for figure in figures)])
    print_table(["Shift", "Held", "Held where missed", "Held at a stop", "Median gap / R where found"], rows)


def fit_noisy_weights(records):
    """Return the weights of least mean log gap that hold often enough. The first two are fixed at 1."""
    unit, gain, error = (np.array([r[key] for r in records]) for key in ("unit", "gain", "error"))
    names, candidates = ("depth", "half_width", "squared_depth", "excess_error"), []
    statistics = np.array([[r["statistics"][name] for name in names] for r in records])
    for weights in product([1.0], [1.0], np.arange(0, 8.5, 0.5).tolist(), np.arange(0.5, 4.5, 0.5).tolist()):
        gaps = unit * (statistics @ weights) + GAIN_WEIGHT * gain
        candidates.append((-min((gaps >= error).mean(), HELD_UNDER_NOISE), np.log(gaps).mean(), weights))
    return dict(zip(names, min(candidates)[2], strict=True))


def fit_rule():
    pairs = [(spec, record) for spec in list_training_specs() for record in load_records(spec)]
    table = Table([(spec, record) for spec, record in pairs if not record["noisy"]])
    print(f"{len(pairs)} prefixes of {len({spec for spec, _ in pairs})} runs\n")
    report_cross_validation(table)
    coefficients = fit_terms(table, np.ones(len(table.folds), bool))
    exponents = (coefficients[:-1].T / table.scales).round(2)
    intercepts = coefficients[-1] + [SAFETY_SHIFT, 0] - exponents @ table.means
    terms = [
        {
            "intercept": round(intercept, 2),
            "exponents": {n: e for n, e in zip(OFFSETS, row, strict=True) if e},
        }
        for intercept, row in zip(intercepts.tolist(), exponents.tolist(), strict=True)
    ]
    return {
        "offsets": OFFSETS,
        "terms": terms,
        "cap_factor": CAP_FACTOR,
        "noisy_weights": fit_noisy_weights([record for _, record in pairs if record["noisy"]]),
        "gain_weight": GAIN_WEIGHT,
    }


if __name__ == "__main__":
    (ROOT / "solver/verify/rule.json").write_text(json.dumps(fit_rule(), indent=2) + "\n")
