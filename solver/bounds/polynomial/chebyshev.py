"""Polynomials on [−1, 1]^d, in the basis T_a(s) = Π_j T_{a_j}(s_j).

No T_a exceeds 1 there, so the sum of a polynomial's absolute coefficients bounds it. The basis is ordered by
total degree, so that of a lower degree is a prefix.
"""

import itertools
from functools import lru_cache
from math import comb

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebvander
from scipy.sparse import csc_array

from kernelsos.solver.arrays import Floats, Ints


def count_terms(d: int, degree: int) -> int:
    return comb(d + degree, d)


@lru_cache(maxsize=32)
def list_exponents(d: int, degree: int) -> Ints:
    groups = (itertools.combinations_with_replacement(range(d), total) for total in range(degree + 1))
    return np.array([[axes.count(j) for j in range(d)] for axes in itertools.chain(*groups)], dtype=np.intp)


def build_vandermonde(s: Floats, degree: int) -> Floats:
    """Evaluate each basis function at each row of `s`."""
    table = np.ones((len(s), count_terms(s.shape[1], degree)))
    for column, powers in zip(s.T, list_exponents(s.shape[1], degree).T, strict=True):
        table *= chebvander(column, degree)[:, powers]
    return table


def evaluate_with_gradient(s: Floats, coefficients: Floats, degree: int) -> tuple[float, Floats]:
    axes, powers = np.arange(len(s)), list_exponents(len(s), degree)
    table = chebvander(s, degree)
    factors, slopes = table[axes, powers], (table[:, :-1] @ chebder(np.eye(degree + 1)))[axes, powers]
    gradient = [coefficients @ np.where(axes == j, slopes, factors).prod(axis=1) for j in axes]
    return float(coefficients @ factors.prod(axis=1)), np.array(gradient)


@lru_cache(maxsize=32)
def build_product_matrix(d: int, left: int, right: int) -> csc_array:
    """Column (a, b) holds T_a·T_b, up to these degrees. On one axis, 2·T_a·T_b = T_{a+b} + T_{|a−b|}."""
    index = {tuple(powers): i for i, powers in enumerate(list_exponents(d, left + right).tolist())}
    entries = []
    for column, (a, b) in enumerate(
        itertools.product(list_exponents(d, left).tolist(), list_exponents(d, right).tolist())
    ):
        terms = list(itertools.product(*({i + j, abs(i - j)} for i, j in zip(a, b, strict=True))))
        entries += [(1 / len(terms), index[term], column) for term in terms]
    weights, rows, columns = zip(*entries, strict=True)
    return csc_array((weights, (rows, columns)))


def build_axis_multiplier(d: int, degree: int, axis: int) -> csc_array:
    """Return the matrix that multiplies a polynomial of `degree` by coordinate `axis`."""
    width = count_terms(d, degree)
    return build_product_matrix(d, 1, degree)[:, (axis + 1) * width : (axis + 2) * width]
