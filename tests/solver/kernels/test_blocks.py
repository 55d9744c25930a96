import numpy as np
import pytest

from kernelsos.solver.kernels import Gaussian, Polynomial, Sobolev
from kernelsos.solver.kernels.blocks import KernelBlocks, KernelMatrix, RowWeights

KERNELS = [Gaussian(length=1.5), Polynomial(length=4.0, degree=3)]
KERNELS += [Sobolev(length=2.0, smoothness=smoothness) for smoothness in (0.5, 1.5, 2.5, 3.5)]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("single", "tolerance"), [(False, 1e-7), (True, 2e-5)])
def test_blocks_agree_with_the_kernel(kernel, single, tolerance):
    x = np.random.default_rng(0).normal(size=(150, 3)) + (0 if isinstance(kernel, Polynomial) else 1e6)
    blocks = KernelBlocks(kernel, x[:40], single=single)
    np.testing.assert_allclose(blocks.compute_matrix(x), kernel(x, x[:40]), atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("kernel", [k for k in KERNELS if not isinstance(k, Polynomial)])
@pytest.mark.parametrize("offset", [1e4, 1e9, 1e15])
def test_blocks_agree_with_the_kernel_for_outlying_centers(kernel, offset):
    x = np.random.default_rng(0).normal(size=(4200, 3))
    x[::4, 0] += offset
    double, single = (KernelBlocks(kernel, x[:20], single=single) for single in (False, True))
    exact = kernel(x, x[:20])
    np.testing.assert_allclose(double.compute_matrix(x), exact, atol=1e-7)
    np.testing.assert_allclose(double.compute_small_matrix(x[:5]), exact[:5], atol=1e-7)
    np.testing.assert_allclose(single.compute_matrix(x), exact, atol=2e-5)


def test_distant_row_gives_zero_without_overflow():
    blocks = KernelBlocks(Gaussian(), np.eye(2), single=True)
    np.testing.assert_allclose(blocks.compute_matrix(np.array([[1e200, -1e200]])), 0, atol=1e-15)


@pytest.mark.parametrize("cached_rows", [0, 4500, 6000])
@pytest.mark.parametrize("outputs", [1, 3])
def test_products_are_independent_of_cache_size(cached_rows, outputs):
    rng = np.random.default_rng(0)
    x, coef = rng.normal(size=(6000, 2)), rng.normal(size=(51, outputs))
    diagonal, vector = rng.random((2, 6000, outputs))
    dense = np.column_stack([np.ones(6000), Gaussian()(x, x[:50])])
    matrix, scores = KernelMatrix(KernelBlocks(Gaussian(), x[:50]), x, 400 * cached_rows), dense @ coef
    weighted = diagonal * scores - vector * (vector * scores).sum(axis=1, keepdims=True)
    product, same_scores = matrix.multiply_hessian(RowWeights(diagonal, vector, -1.0), coef)
    np.testing.assert_allclose(product, dense.T @ weighted, atol=1e-8)
    np.testing.assert_allclose([matrix.multiply(coef), same_scores], [scores, scores], atol=1e-10)
    np.testing.assert_allclose(matrix.multiply_transposed(vector), dense.T @ vector)
