"""The minimum of a polynomial p on [−1, 1]^d, by Lasserre's hierarchy.

At order r it finds the largest c with p − c = σ_0 + Σ_k g_k·σ_k + residual. Each σ is a sum of squares, no
term's degree is above 2r, and the g_k are each 1 − s_j² and each linear cut. Then p ≥ c − ‖residual‖₁ where
every g_k ≥ 0, however well the SDP was solved. The dual solution holds the moments of a measure on the
minimizers, which Henrion and Lasserre's method extracts.
"""

import warnings
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, minimize
from scipy.sparse import csc_array, eye_array

from kernelsos.solver.arrays import Floats
from kernelsos.solver.bounds.polynomial import chebyshev

Cuts = tuple[tuple[float, ...], ...]  # each g stands for g_0 + Σ g_j s_j ≥ 0, and has ‖g‖₁ ≤ 1

EPSILON = float(np.finfo(float).eps)
MAX_BLOCK_SIZE = 70  # rows of σ_0's matrix; the solver's time grows as their sixth power
MAX_RAISED_BLOCK_SIZE = 45  # the same, for an order above the minimum
GAP_TOLERANCE = 1e-8  # a gap, relative to p's coefficients, that a higher order need not improve


@dataclass(frozen=True)
class Relaxation:
    order: int
    c: float
    squares: list[Floats]  # for σ_0, σ_1, …: in rows, the polynomials whose squares add up to it
    residual: float  # at least ‖residual‖₁, rounding included
    minimizers: Floats

    @property
    def lower_bound(self) -> float:
        return self.c - self.residual


def get_min_order(degree: int) -> int:
    return max((degree + 1) // 2, 1)


@lru_cache(maxsize=8)  # the search calls this for every proposal
def minimize_on_cube(
    coefficients: tuple[float, ...], d: int, degree: int, cuts: Cuts = ()
) -> Relaxation | None:
    """Raise the relaxation order until an extracted point attains the bound. None if every solve fails."""
    p = np.array(coefficients)
    scale = float(np.abs(p[1:]).sum())
    if scale == 0:
        return Relaxation(1, coefficients[0], [np.empty((0, 1))] * (1 + d + len(cuts)), 0.0, np.empty((0, d)))
    shape = np.append(0, p[1:] / scale)
    best, first = None, get_min_order(degree)
    for order in range(first, first + 3):
        if order > first and chebyshev.count_terms(d, order) > MAX_RAISED_BLOCK_SIZE:
            break
        expansions = _build_expansions(d, order, cuts)
        if (solved := _solve_relaxation(shape, expansions)) is None:
            continue
        c, grams, moments = solved
        squares = [_factor_gram(gram) * scale**0.5 for gram in grams]
        points, min_value = _refine_minimizers(extract_minimizers(moments, d, order), shape, degree, cuts)
        c = coefficients[0] + scale * c
        found = Relaxation(order, c, squares, _bound_residual(p, c, squares, expansions), points)
        best = found if best is None or found.lower_bound > best.lower_bound else best
        if p[0] + scale * min_value - found.lower_bound <= GAP_TOLERANCE * scale + 1e4 * EPSILON * abs(p[0]):
            break
    return best


def extract_minimizers(moments: Floats, d: int, order: int) -> Floats:
    """Return the atoms of the measure with `moments`: the joint eigenvalues of multiplication by each s_j.

    That is exact once the moment matrix has stopped gaining rank. Otherwise, as on a curve of minimizers,
    they are points spread within its hull.
    """
    width, pairs = (
        chebyshev.count_terms(d, order - 1),
        chebyshev.build_product_matrix(d, order - 1, order - 1),
    )
    weights, axes = np.linalg.eigh((pairs.T @ moments[: pairs.shape[0]]).reshape(width, width))
    kept = weights > 1e-5 * weights[-1]
    basis = axes[:, kept] / np.sqrt(weights[kept])
    shifts = (chebyshev.build_axis_multiplier(d, 2 * order - 2, j) @ pairs for j in range(d))
    operators = np.array(
        [basis.T @ (by.T @ moments[: by.shape[0]]).reshape(width, width) @ basis for by in shifts]
    )
    joint = np.linalg.eigh(np.tensordot(np.random.default_rng(0).normal(size=d), operators, 1))[1]
    atoms: Floats = np.einsum("ak,jab,bk->kj", joint, operators, joint)
    return atoms


def _build_expansions(d: int, order: int, cuts: Cuts) -> list[csc_array]:
    """Return, for each σ, the map from its Gram matrix to the coefficients of its term."""
    whole, inner = (
        chebyshev.build_product_matrix(d, order, order),
        chebyshev.build_product_matrix(d, order - 1, order - 1),
    )
    padded = eye_array(whole.shape[0], inner.shape[0])
    axes = [chebyshev.build_axis_multiplier(d, 2 * order - 1, j) for j in range(d)]
    multipliers = [
        padded - by @ chebyshev.build_axis_multiplier(d, 2 * order - 2, j) for j, by in enumerate(axes)
    ]
    linear = [padded, *(by[:, : inner.shape[0]] for by in axes)]
    multipliers += [sum(g * by for g, by in zip(cut, linear, strict=True)) for cut in cuts]
    return [whole, *(csc_array(by @ inner) for by in multipliers)]


def _solve_relaxation(p: Floats, expansions: list[csc_array]) -> tuple[float, list[Floats], Floats] | None:
    """Return c, the Gram matrices and the moments. An interior-point solution covers every minimizer."""
    import cvxpy as cp  # it takes a second to import

    grams = [
        cp.Variable((width, width), PSD=True) for width in (round(e.shape[1] ** 0.5) for e in expansions)
    ]
    c, count = cp.Variable(), expansions[0].shape[0]
    terms = [expansion @ gram.flatten(order="C") for expansion, gram in zip(expansions, grams, strict=True)]
    identity = sum(terms, start=c * np.eye(1, count)[0]) == np.pad(p, (0, count - len(p)))
    with warnings.catch_warnings(action="ignore"):  # the residual is subtracted from the bound
        try:
            cp.Problem(cp.Maximize(c), [identity]).solve(
                cp.CLARABEL,
                tol_gap_abs=1e-11,
                tol_gap_rel=1e-11,
                tol_feas=1e-11,
                static_regularization_constant=1e-7,  # these two keep it from stalling on flat minima
                max_step_fraction=0.9,
                max_threads=1,
                accept_unknown=True,
            )
        except cp.SolverError:
            return None
    if c.value is None:
        return None
    return (
        np.asarray(c.value).item(),
        [np.asarray(gram.value) for gram in grams],
        identity.dual_value / identity.dual_value[0],
    )


def _factor_gram(gram: Floats) -> Floats:
    weights, axes = np.linalg.eigh(gram)
    kept = weights > 1e-15
    roots: Floats = (axes[:, kept] * np.sqrt(weights[kept])).T
    return roots


def _bound_residual(p: Floats, c: float, squares: list[Floats], expansions: list[csc_array]) -> float:
    left: Floats = np.zeros(expansions[0].shape[0])
    left[: len(p)] = p
    left[0] -= c
    magnitude, additions = np.abs(left).sum(), len(left)
    for expansion, roots in zip(expansions, squares, strict=True):
        left = left - expansion @ (roots.T @ roots).ravel()
        magnitude += np.square(np.abs(roots).sum(axis=1)).sum()
        additions += len(roots) + int(np.bincount(expansion.indices, minlength=1).max()) + 8
    return float(np.abs(left).sum() + additions * EPSILON * magnitude + 1e-300)


def _refine_minimizers(starts: Floats, p: Floats, degree: int, cuts: Cuts) -> tuple[Floats, float]:
    """Refine `starts` by local descent. Return the distinct minimizers, best first, and the minimum."""
    lines = np.reshape(cuts, (-1, starts.shape[1] + 1))
    inside = [LinearConstraint(lines[:, 1:], 1e-10 - lines[:, 0])] if cuts else []  # clear of rounding
    descend = partial(minimize, method="SLSQP", jac=True, bounds=Bounds(-1, 1), constraints=inside, tol=1e-18)
    perturbed = starts + 0.05 * np.random.default_rng(0).normal(size=starts.shape)  # in case one is a saddle
    starts = np.concatenate([starts, perturbed])
    ends = [descend(chebyshev.evaluate_with_gradient, s, (p, degree)) for s in starts.clip(-1, 1)]
    ends.sort(key=lambda end: end.fun)
    points: list[Floats] = []
    for end in ends:
        if end.fun <= ends[0].fun + GAP_TOLERANCE and all(
            np.abs(end.x - point).max() > 1e-3 for point in points
        ):
            points.append(np.where(np.abs(end.x) > 1 - 1e-13, np.sign(end.x), end.x))
    return np.array(points), float(ends[0].fun)
