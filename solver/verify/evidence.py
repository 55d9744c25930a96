"""The kinds of evidence for a bound.

A new kind needs a field in `Certificate`, an entry in `EVIDENCE_KINDS` and its clause in `format_assumption`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from kernelsos.solver.verify.cells import compute_cells_bound
from kernelsos.solver.verify.consistency import check_constants, check_covered_values, check_repeats
from kernelsos.solver.verify.coverage import check_coverage
from kernelsos.solver.verify.enumeration import compute_enumeration_bound
from kernelsos.solver.verify.margin import compute_margin_bound
from kernelsos.solver.verify.models import compute_envelope_bound
from kernelsos.solver.verify.polynomial import check_degree, compute_polynomial_bound
from kernelsos.solver.verify.residuals import check_residuals
from kernelsos.solver.verify.schema import STEP_TOLERANCE, AssumptionName, Certificate, require


@dataclass(frozen=True)
class EvidenceKind:
    # Takes the stated bound, negated when maximizing. Returns the lines to report, or raises InvalidError.
    check: Callable[[Certificate, float], list[str]]
    constants: tuple[str, ...] = ()  # the keys allowed in `assume`, beside value_error
    bound_kind: str = "proven"
    confidence: float = 1
    versions: tuple[int, ...] = (1, 2)  # of the format
    allows_noise: bool = False


def _check_envelope(certificate: Certificate, bound: float) -> list[str]:
    assert certificate.envelope
    expected = compute_envelope_bound(certificate, certificate.envelope)
    require(
        abs(bound - expected) <= _get_rounding(certificate, bound),
        f"The evidence gives a bound of {certificate.sign * expected!r}.",
    )
    return [
        "Checked: the envelope at the listed points, and the margin, give the bound "
        f"{certificate.sign * bound:.10g}.",
        _describe_confidence(certificate),
    ]


def _check_margin(certificate: Certificate, bound: float) -> list[str]:
    assert certificate.margin
    best, expected = compute_margin_bound(certificate, certificate.margin)
    require(
        abs(bound - expected) <= 1e-10 * (best - expected) + _get_rounding(certificate, bound) < math.inf,
        f"The evidence gives a bound of {certificate.sign * expected!r}.",
    )
    return [
        f"Checked: the statistics and the rule give the bound {certificate.sign * bound:.10g}.",
        check_coverage(certificate, certificate.margin.coverage),
        f"Not checked: the search's estimate of the gain{' and the noise' if certificate.noise else ''}.",
        _describe_confidence(certificate),
    ]


def _describe_confidence(certificate: Certificate) -> str:
    return (
        f"Not proven: that no value lies {_get_side(certificate)} it. The bound is statistical, and its "
        "confidence of 95% is empirical, as measured on test functions."
    )


def _check_limit(certificate: Certificate, bound: float) -> list[str]:
    name: AssumptionName = "min_value" if certificate.sign > 0 else "max_value"
    noise = certificate.noise
    require(set(certificate.assume) == {name, "value_error"}, f"Its evidence needs assume.{name} alone.")
    limit = certificate.sign * certificate.assume[name]
    best = certificate.sign * noise.value if noise else certificate.best
    lowest = best + noise.half_width if noise else certificate.f.min()
    slack = certificate.assume["value_error"] + 2e-12 * np.median(np.abs(certificate.f / 2))
    require(lowest >= limit - slack, f"A value contradicts assume.{name}.")
    require(bound == min(limit, best), f"The bound is not assume.{name}.")
    line = f"Proven, as assumed: no value lies {_get_side(certificate)} {certificate.sign * bound!r}."
    return [line, "Not checked: the search's own estimate of the best point's mean."] if noise else [line]


def _check_cells(certificate: Certificate, bound: float) -> list[str]:
    assert certificate.cells
    check_repeats(certificate)
    check_covered_values(certificate, bound)
    slack = 2 * Fraction(certificate.cells.rounding) * Fraction(certificate.scale)
    line = _compare_bounds(certificate, bound, compute_cells_bound(certificate, certificate.cells), slack)
    return [*check_constants(certificate), line]


def _check_polynomial(certificate: Certificate, bound: float) -> list[str]:
    assert certificate.polynomial
    check_repeats(certificate)
    check_covered_values(certificate, bound)
    line = _compare_bounds(certificate, bound, compute_polynomial_bound(certificate, certificate.polynomial))
    check_degree(certificate, certificate.polynomial)
    return [line]


def _check_enumeration(certificate: Certificate, bound: float) -> list[str]:
    assert certificate.enumeration
    check_repeats(certificate)
    line = _compare_bounds(
        certificate, bound, compute_enumeration_bound(certificate, certificate.enumeration)
    )
    omitted = [
        f"Not checked: parameters[{index}] at {p.high!r}, which format 1 does not count as a step."
        for index, p in enumerate(certificate.parameters)
        if p.levels < p.count_levels(STEP_TOLERANCE)
    ]
    return [*omitted, line]


def _compare_bounds(
    certificate: Certificate, bound: float, exact: Fraction, slack: Fraction | int = 0
) -> str:
    """Require the stated `bound` to be at most `exact`, and within `slack` and rounding of it."""
    require(Fraction(bound) <= exact, "The evidence does not prove a bound as tight as the one stated.")
    require(
        Fraction(bound) >= min(exact, Fraction(certificate.best)) - slack - _get_rounding(certificate, bound),
        "The bound stated is looser than the one that the evidence proves.",
    )
    return (
        f"Proven, in exact arithmetic: no value lies {_get_side(certificate)} {certificate.sign * bound!r}."
    )


def _get_rounding(certificate: Certificate, bound: float) -> Fraction:
    return Fraction(4 * math.ulp(max(abs(bound), abs(certificate.best))))


def _get_side(certificate: Certificate) -> str:
    return "below" if certificate.sign > 0 else "above"


EVIDENCE_KINDS = {
    "envelope": EvidenceKind(_check_envelope, bound_kind="statistical", confidence=0.95, versions=(1,)),
    "margin": EvidenceKind(
        _check_margin, bound_kind="statistical", confidence=0.95, versions=(2,), allows_noise=True
    ),
    "limit": EvidenceKind(_check_limit, ("min_value", "max_value"), versions=(2,), allows_noise=True),
    "residuals": EvidenceKind(check_residuals, bound_kind="statistical", confidence=0.95, versions=(2,)),
    "enumeration": EvidenceKind(_check_enumeration),
    "cells": EvidenceKind(_check_cells, ("lipschitz", "curvature")),
    "polynomial": EvidenceKind(_check_polynomial, ("polynomial_degree",)),
}
