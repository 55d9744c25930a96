"""Products with the matrix K = k(rows, centers), computed one cache-sized block at a time.

A block is one matrix product of augmented vectors, [x, ‖x‖², 1]·[−2c, 1, ‖c‖²] = ‖x − c‖², followed by the
kernel's profile in place. That sum suffers cancellation for outlying centers, so their columns are computed
from differences. The same code runs on numpy and, given a `device`, on PyTorch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from array_api_compat import to_device
from numpy.typing import NDArray

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.kernels.families import (
    Gaussian,
    Kernel,
    Polynomial,
    Radial,
    Sobolev,
    compute_squared_distances,
)

Matrix = NDArray[np.floating[Any]]
DeviceArray = Any

BLOCK_ENTRIES = 2**17  # half of a core's L2 cache
DEVICE_BLOCK_ENTRIES = 2**25
STRIDE = 4096  # rows scaled per call
MAX_SCALED_COORDINATE = 1e12  # in kernel lengths; larger values overflow float32 when squared
OUTLIER_DISTANCE, OUTLIER_DISTANCE_FLOAT32 = 1e3, 1e2  # kernel lengths from the median center
MAX_EXPONENT = 40  # clipping exponents at −40 avoids slow subnormal arithmetic


class KernelBlocks:
    """k(·, centers), in single or double precision."""

    def __init__(
        self, kernel: Kernel, centers: Floats, *, single: bool = False, device: str | None = None
    ) -> None:
        self.kernel, self.single, self.device, self.center_count = (
            kernel,
            single,
            device or "cpu",
            len(centers),
        )
        self.xp: Any = np if device is None else _import_torch()
        self.dtype = self.xp.float32 if single else self.xp.float64
        self.block_entries = BLOCK_ENTRIES if self.device == "cpu" else DEVICE_BLOCK_ENTRIES
        # The square root of a rounded r² loses half the digits, which affects a nonsmooth kernel.
        is_nonsmooth = isinstance(kernel, Sobolev) and kernel.smoothness < 1
        self._distance_dtype = self.xp.float64 if is_nonsmooth else self.dtype
        self._origin = np.median(centers, axis=0) if isinstance(kernel, Radial) else 0.0
        scaled, squares = self._scale_rows(centers)
        self._max_center_norm = float(np.sqrt(squares.max()))
        self._factor = 2 * kernel.smoothness if isinstance(kernel, Sobolev) else -0.5
        outlier_distance = OUTLIER_DISTANCE_FLOAT32 if single and not is_nonsmooth else OUTLIER_DISTANCE
        self._outlier_indices = np.flatnonzero((squares > outlier_distance**2) & isinstance(kernel, Radial))
        self._outlier_centers = kernel.scale_points(centers[self._outlier_indices])
        ones = np.ones(self.center_count)
        if isinstance(kernel, Polynomial):
            augmented = np.vstack([scaled.T, 0 * ones, ones])
        else:
            augmented = self._factor * np.vstack([-2 * scaled.T, ones, squares])
        self._centers = self.copy_to_device(np.ascontiguousarray(augmented), self._distance_dtype)

    def copy_to_device(self, array: Matrix, dtype: Any = None) -> DeviceArray:
        return self.xp.asarray(array, dtype=dtype or self.dtype, device=self.device)

    def allocate_array(self, *shape: int) -> DeviceArray:
        return self.xp.empty(shape, dtype=self.dtype, device=self.device)

    def copy_to_host(self, array: DeviceArray) -> Floats:
        return np.asarray(to_device(array, "cpu"), dtype=np.float64)

    def iter_blocks(self, x: Matrix, height: int, output: DeviceArray = None) -> Iterator[DeviceArray]:
        """Yield k(`x`, centers) in blocks of `height` rows, which share one buffer without `output`."""
        stride = max(height, STRIDE)
        scratch = self.allocate_array(min(height, len(x)), self.center_count)
        for first in range(0, len(x), stride):
            scaled, squares = self._scale_rows(x[first : first + stride])
            rows = self.copy_to_device(
                np.column_stack([scaled, squares, np.ones(len(scaled))]), self._distance_dtype
            )
            for start in range(0, len(rows), height):
                part = rows[start : start + height]
                block = (scratch if output is None else output[first + start :])[: len(part)]
                max_distance = squares[start : start + height].max() ** 0.5 + self._max_center_norm
                self._fill_block(block, part, x[first + start :][: len(part)], max_distance)
                yield block

    def compute_matrix(self, x: Matrix) -> DeviceArray:
        matrix = self.allocate_array(len(x), self.center_count)
        for _ in self.iter_blocks(x, self.get_block_height(1), matrix):
            pass
        return matrix

    def compute_small_matrix(self, x: Matrix) -> Floats:
        """Return k(`x`, centers) with minimal call overhead. Requires numpy and double precision."""
        scaled, squares = self._scale_rows(x)
        rows, block = np.ones((len(x), x.shape[1] + 2)), np.empty((len(x), self.center_count))
        rows[:, :-2], rows[:, -2] = scaled, squares
        self._fill_block(block, rows, x, squares.max() ** 0.5 + self._max_center_norm)
        return block

    def get_block_height(self, columns: int) -> int:
        """Return the rows per block. BLAS repacks a multi-column operand per block, so it gets more rows."""
        rows = max(16, self.block_entries // self.center_count)
        if self.device == "cpu":
            rows = min(rows * (1 if columns == 1 else 16), STRIDE)
        return 1 << (rows.bit_length() - 1)

    def _scale_rows(self, x: Matrix) -> tuple[Floats, Floats]:
        scaled = np.maximum(
            np.minimum(self.kernel.scale_points(np.asarray(x - self._origin)), MAX_SCALED_COORDINATE),
            -MAX_SCALED_COORDINATE,
        )
        return scaled, np.einsum("ij,ij->i", scaled, scaled)

    def _fill_block(self, block: DeviceArray, rows: DeviceArray, x: Matrix, max_distance: float) -> None:
        """Write k(`x`, centers) to `block`. `rows` is `x` augmented; `max_distance` bounds ‖x − c‖."""
        xp, kernel = self.xp, self.kernel
        if rows.dtype == block.dtype:
            xp.matmul(rows, self._centers, out=block)
        else:
            block[...] = rows @ self._centers
        if len(self._outlier_indices):
            r2 = compute_squared_distances(
                kernel.scale_points(np.asarray(x, np.float64)), self._outlier_centers
            )
            block[:, xp.asarray(self._outlier_indices)] = self.copy_to_device(
                self._factor * np.minimum(r2, MAX_SCALED_COORDINATE**2)
            )
        if isinstance(kernel, Polynomial):
            block **= kernel.degree
        elif isinstance(kernel, Gaussian):
            if max_distance**2 > 2 * MAX_EXPONENT:
                xp.clip(block, -MAX_EXPONENT, 0, out=block)
            xp.exp(block, out=block)
        elif isinstance(kernel, Sobolev):
            xp.abs(block, out=block)
            if kernel.smoothness not in (0.5, 1.5, 2.5):
                block[...] = self.copy_to_device(
                    kernel.evaluate_profile(self.copy_to_host(block) / (2 * kernel.smoothness))
                )
                return
            s = xp.sqrt(block, out=block)
            if max_distance * (2 * kernel.smoothness) ** 0.5 > MAX_EXPONENT:
                xp.clip(s, 0, MAX_EXPONENT, out=s)
            factor = None if kernel.smoothness == 0.5 else 1 + s
            if kernel.smoothness == 2.5:
                factor += s * s * (1 / 3)
            s *= -1
            xp.exp(s, out=block)
            if factor is not None:
                block *= factor


@dataclass(frozen=True)
class RowWeights:
    """For each row the matrix Diag(diagonal) + sign·vector·vectorᵀ. Both arrays are (rows, outputs)."""

    diagonal: Floats
    vector: Floats | None = None
    sign: float = 1.0


class KernelMatrix:
    """The matrix [1, K] for fixed rows; coefficient 0 is the intercept. Caches up to `cache_bytes` of K."""

    def __init__(self, blocks: KernelBlocks, x: Matrix, cache_bytes: int = 0) -> None:
        self.blocks, self.x = blocks, x
        cache_capacity = cache_bytes // (blocks.center_count * (4 if blocks.single else 8))
        self.cached_row_count = (
            len(x)
            if cache_capacity >= len(x)
            else cache_capacity - cache_capacity % blocks.get_block_height(2)
        )
        self._cache: DeviceArray = (
            blocks.compute_matrix(x[: self.cached_row_count]) if self.cached_row_count else None
        )

    def select_rows(self, rows: Ints) -> KernelMatrix:
        part = KernelMatrix(self.blocks, self.x[rows])
        if self.cached_row_count == len(self.x):
            part.cached_row_count, part._cache = len(rows), self._cache[self.blocks.xp.asarray(rows)]
        return part

    def _iter_blocks(self, columns: int) -> Iterator[tuple[slice, DeviceArray]]:
        height = self.blocks.get_block_height(columns)
        for start in range(0, self.cached_row_count, height):
            yield slice(start, start + height), self._cache[start : start + height]
        if self.cached_row_count < len(self.x):
            for index, block in enumerate(self.blocks.iter_blocks(self.x[self.cached_row_count :], height)):
                start = self.cached_row_count + index * height
                yield slice(start, start + height), block

    def multiply(self, coef: Floats) -> Floats:
        """Return [1, K]·`coef`."""
        blocks = self.blocks
        right, scores = blocks.copy_to_device(coef[1:]), blocks.allocate_array(len(self.x), coef.shape[1])
        for rows, block in self._iter_blocks(coef.shape[1]):
            scores[rows] = block @ right
        total = blocks.copy_to_host(scores)
        total += coef[0]
        return total

    def multiply_transposed(self, values: Floats) -> Floats:
        """Return [1, K]ᵀ·`values`."""
        blocks = self.blocks
        left, total = blocks.copy_to_device(values), self._allocate_accumulator(values.shape[1])
        for rows, block in self._iter_blocks(values.shape[1]):
            total += left[rows].T @ block
        return np.vstack([values.sum(axis=0), blocks.copy_to_host(total).T])

    def multiply_hessian(self, weights: RowWeights, coef: Floats) -> tuple[Floats, Floats]:
        """Return [1, K]ᵀ·`weights`·[1, K]·`coef` and [1, K]·`coef`, in one pass over the blocks."""
        blocks = self.blocks
        intercept, right, diagonal = (
            blocks.copy_to_device(coef[0]),
            blocks.copy_to_device(coef[1:]),
            blocks.copy_to_device(weights.diagonal),
        )
        vector = None if weights.vector is None else blocks.copy_to_device(weights.vector)
        scores = blocks.allocate_array(len(self.x), coef.shape[1])
        weighted, total = blocks.xp.empty_like(scores), self._allocate_accumulator(coef.shape[1])
        for rows, block in self._iter_blocks(coef.shape[1]):
            scores[rows] = part = block @ right + intercept
            left = diagonal[rows] * part
            if vector is not None:
                left += vector[rows] * (weights.sign * (vector[rows] * part).sum(axis=1, keepdims=True))
            weighted[rows] = left
            total += left.T @ block
        return np.vstack(
            [blocks.copy_to_host(weighted).sum(axis=0), blocks.copy_to_host(total).T]
        ), blocks.copy_to_host(scores)

    def _allocate_accumulator(self, columns: int) -> DeviceArray:
        """Return zeros in double precision, in which sums over blocks are always accumulated."""
        return self.blocks.copy_to_device(
            np.zeros((columns, self.blocks.center_count)), self.blocks.xp.float64
        )


def _import_torch() -> Any:
    try:
        return import_module("array_api_compat.torch")
    except ImportError as error:
        raise ValueError("device requires PyTorch; install kernelsos with its gpu extra") from error
