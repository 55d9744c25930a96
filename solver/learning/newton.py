"""The globally convergent Newton method (Marteau-Ferey, Bach and Rudi, NeurIPS 2019).

Minimizes Σ wᵢ ℓ(g(xᵢ), yᵢ) + (λ/2)‖g‖² over the span of the centers, with weights that sum to 1. The
regularization μ falls geometrically to λ, and each μ starts near its own minimum, so the number of steps
grows with log(1/λ). Preconditioned conjugate gradients solve each step. With the squared loss this is FALKON.

    β  (basis.size, outputs)  the function, in the coordinates of `Basis`
    ν  the Newton decrement; ν²/2 estimates the objective's suboptimality
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.kernels.blocks import Matrix
from kernelsos.solver.learning.encoding import Encoder
from kernelsos.solver.learning.losses import Loss
from kernelsos.solver.learning.model import Model
from kernelsos.solver.learning.nystrom import Basis
from kernelsos.solver.learning.preconditioner import Preconditioner
from kernelsos.solver.learning.rows import CACHE_BYTES, Shards, TrainingRows

# Empirical settings.
INITIAL_MU = 1e-3
MU_DECREASE_FACTOR = 10.0
PATH_TOLERANCE = 1e-3  # for intermediate values of μ
CG_FORCING_TERM = 0.1  # stop when the remainder is this fraction of the gain
MAX_CG_ITERATIONS = 60
MAX_NEWTON_STEPS = 100
MAX_SMALL_ENTRIES = 200_000  # kernel matrix entries below which call overhead dominates
SUBSAMPLING_CURVATURE = 3.0  # Hessian products subsample rows whose curvature is below this times μ
MIN_HESSIAN_ROWS = 1000  # minimum size of that subsample
REBUILD_ITERATIONS = 3  # rebuild the preconditioner after a solve with more iterations
REBUILD_CURVATURE_RATIO = 20.0  # or when it overestimates a row's curvature by this factor
PRECONDITIONER_COST_RATIO = 2.0  # rebuild cost, relative to the data passes since the last rebuild
DENSE_BLOCK_CURVATURE = 0.02  # features with curvature above this times μ enter the dense block
LEVERAGE_PROBE_COUNT = 4  # random vectors that sketch the leverage scores
MIN_ROWS_PER_FEATURE = 3  # sampled rows per feature of the dense block


@dataclass(frozen=True)
class ConjugateGradientResult:
    step: Floats
    gain: float  # ⟨right-hand side, step⟩
    remainder: float  # estimated difference between the exact solution's gain and `gain`
    iterations: int


def solve_conjugate_gradients(
    multiply: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    right_hand_side: Floats,
    relative_tolerance: float,
    absolute_tolerance: float,
    expected_iterations: int = 0,
    on_step: Callable[[float], object] = lambda _: None,
) -> ConjugateGradientResult:
    """Solve the linear system `multiply`(step) = `right_hand_side` by preconditioned conjugate gradients.

    Stop when the remainder is below `absolute_tolerance` or `relative_tolerance` times the gain, or at non-
    positive curvature. The remainder is the next iteration's gain (step length times squared residual),
    scaled by the larger of the iteration count and `expected_iterations`. `on_step` receives each step
    length.
    """
    step, residual, direction = np.zeros_like(right_hand_side), right_hand_side, precondition(right_hand_side)
    gain, squared_residual, lengths = 0.0, float(np.vdot(right_hand_side, direction)), list[float]()
    remainder = squared_residual
    while len(lengths) < MAX_CG_ITERATIONS and remainder > (
        max(absolute_tolerance, relative_tolerance * gain) if lengths else 0
    ):
        product = multiply(direction)
        curvature = float(np.vdot(direction, product))
        lengths.append(length := squared_residual / abs(curvature) if curvature else 1.0)
        on_step(length)
        step, gain = step + length * direction, gain + length * squared_residual
        if curvature <= 0:
            break
        residual = residual - length * product
        preconditioned = precondition(residual)
        last, squared_residual = squared_residual, float(np.vdot(residual, preconditioned))
        direction = preconditioned + (squared_residual / last) * direction
        remainder = (
            squared_residual
            * max(*lengths[-4:], 0.5 if right_hand_side.shape[1] == 1 else 0.1)
            * (1 + max(len(lengths), expected_iterations) / 2)
        )
    return ConjugateGradientResult(step, gain, remainder, len(lengths))


def search_step_length(evaluate_step: Callable[[float], Floats], value: float, slope: float) -> float:
    """Return a step length that satisfies the strong Wolfe conditions, by safeguarded secant steps.

    `evaluate_step(t)` returns the objective and its derivative; `value` and `slope` are those at t = 0.
    """
    if -slope < 1e-11 * value:  # objective differences are below rounding error
        return 1.0
    low, low_slope, high, high_slope, t = 0.0, slope, np.inf, np.nan, 1.0
    for _ in range(30):
        new_value, new_slope = evaluate_step(t)
        if new_value <= value and abs(new_slope) <= -0.1 * slope:
            return t
        if new_value <= value and new_slope < 0:
            low, low_slope, value = t, new_slope, new_value
        else:
            high, high_slope = t, new_slope
        if high == np.inf:
            t *= float(np.clip(slope / min(slope - new_slope, 0.1 * slope), 1.1, 3))
        else:
            share = low_slope / (low_slope - high_slope) if high_slope > 0 else 0.3
            t = low + (high - low) * float(np.clip(share, 0.1, 0.9))
    return low


class NewtonSolver:
    """Minimizes over one basis. The rows, their weights and λ may change; each solve is warm-started."""

    def __init__(
        self,
        loss: Loss,
        basis: Basis,
        device: str | None = None,
        on_step: Callable[[], None] = lambda: None,
        low_precision: bool = False,
    ) -> None:
        self.loss, self.basis, self.device, self.on_step = loss, basis, device, on_step
        self._precision = 1e-4 if low_precision else loss.tolerance
        self.beta = np.zeros((basis.size, loss.outputs))
        self.mu = INITIAL_MU * MU_DECREASE_FACTOR * basis.scale
        self.steps = self._iterations = 0
        self.decrement, self.objective = np.inf, np.inf
        self._rng = np.random.default_rng(0)
        self._preconditioner: Preconditioner | None = None
        self._accumulated_cost = 0.0

    def attach_data(self, shards: Shards, count: int, example: Matrix, lam: float) -> None:
        """Train on the `count` rows in `shards`. `example` (a few rows) and `lam` determine the precision."""
        self.shards, self._row_count, self._row_bytes = shards, count, example[0].nbytes
        self.is_small = count * self.basis.size <= MAX_SMALL_ENTRIES
        self._noise = np.inf if self.is_small else self.basis.estimate_float32_error(example)
        self._single = self._is_float32_sufficient(lam, self._precision)
        entries = count * self.basis.size
        kernel_cost = (40 + 2 * example.shape[1]) * max(0.0, 1 - CACHE_BYTES / (4 * entries))
        self._pass_cost = (
            entries * (15 + 5 * self.loss.outputs + kernel_cost) + 1e7
        )  # in matrix-product flops
        self._load_kernel()

    def restore_state(self, beta: Floats, mu: float) -> None:
        self.beta, self.mu = beta, mu
        self.shards.map_shards(TrainingRows.set_coefficients, self.basis.compute_coefficients(beta))

    def follow_path(self, mu: float) -> None:
        """Decrease μ to `mu`, solving each problem only accurately enough to warm-start the next."""
        while self.mu > mu * MU_DECREASE_FACTOR * 1.01:
            self._minimize_at_mu(self.mu / MU_DECREASE_FACTOR, PATH_TOLERANCE, is_intermediate=True)
        self._minimize_at_mu(mu, PATH_TOLERANCE, is_intermediate=True)

    def minimize_objective(self, lam: float, tolerance: float) -> bool:
        """Decrease μ to `lam`, and return whether the suboptimality fell below `tolerance`."""
        if self.mu > lam * MU_DECREASE_FACTOR * 1.01:
            self.follow_path(lam * MU_DECREASE_FACTOR)
        return self._minimize_at_mu(lam, tolerance)

    def build_model(self, encoder: Encoder | None = None) -> Model:
        basis = self.basis
        coef = basis.compute_coefficients(self.beta)
        return Model(self.loss, encoder, basis.kernel, basis.centers, coef, self.device)

    def estimate_effective_dimension(self) -> float:
        """Estimate tr H(H + λ)⁻¹ = size − λ·tr(H + λ)⁻¹ with Hutchinson's estimator."""
        assert self._preconditioner is not None
        columns = 32 if self.is_small and self.loss.outputs == 1 else self.loss.outputs
        signs = self._rng.choice([-1.0, 1.0], (self.basis.size, columns)) * self.basis.penalized
        absolute_tolerance = columns * (0.05 + 0.004 * self.basis.size) / self.mu
        solution = solve_conjugate_gradients(
            self._multiply_hessian, self._preconditioner, signs, 0, absolute_tolerance
        )
        return (
            max(0.0, signs.size - self.mu * (solution.gain + solution.remainder))
            * self.loss.outputs
            / columns
        )

    def _minimize_at_mu(self, mu: float, tolerance: float, is_intermediate: bool = False) -> bool:
        self.mu = mu
        if not self.loss.is_convex:  # an all-zero output is a saddle point, so perturb it
            self.restore_state(self.beta + self._rng.normal(0, 0.03, self.beta.shape), mu)
        for _ in range(MAX_NEWTON_STEPS):
            if self._single and not self._is_float32_sufficient(mu, tolerance):
                self._single, self._preconditioner = False, None
                self._load_kernel()
            gap, target_gap = self._take_newton_step(tolerance)
            if gap <= target_gap or (is_intermediate and gap <= 0.05 * self.objective):
                return True
        return False

    def _take_newton_step(self, tolerance: float) -> tuple[float, float]:
        """Take one Newton step. Return the estimated suboptimality after it, and its target."""
        self.on_step()
        self._accumulated_cost += self._pass_cost
        curvature_threshold = SUBSAMPLING_CURVATURE * self.mu / self.basis.scale
        parts = self.shards.map_shards(TrainingRows.compute_derivatives, curvature_threshold)
        totals: list[Any] = [np.sum(part, axis=0) for part in zip(*parts, strict=True)]
        risk, gradient, curvature, sampled_row_count = totals
        penalty_gradient = self.mu * self.basis.penalized * self.beta
        penalty = float(np.vdot(penalty_gradient, self.beta)) / 2
        self.objective = risk + penalty
        target_gap = tolerance * min(1.0, max(10 * self.objective, 1e-6))
        precondition = self._update_preconditioner(curvature)
        is_subsampled = (
            not self.is_small
            and self.loss.is_convex
            and self._iterations * (0.8 - sampled_row_count / self._row_count) > 2
            and sampled_row_count * self._row_bytes < CACHE_BYTES / 4  # the subsample is a copy
        )
        if is_subsampled:
            self.shards.map_shards(
                TrainingRows.subsample_hessian,
                min(curvature_threshold, curvature / MIN_HESSIAN_ROWS),
                self._draw_seed(),
            )
        solution = solve_conjugate_gradients(
            self._multiply_hessian,
            precondition,
            -self.basis.whiten_gradient(gradient) - penalty_gradient,
            CG_FORCING_TERM,
            target_gap,
            self._iterations,
            lambda length: is_subsampled or self.shards.map_shards(TrainingRows.extend_step, length),
        )
        if is_subsampled:
            self.shards.map_shards(TrainingRows.set_step, self.basis.compute_coefficients(solution.step))
        linear = float(np.vdot(penalty_gradient, solution.step))
        quadratic = self.mu * float(np.vdot(self.basis.penalized * solution.step, solution.step))

        def evaluate_step(t: float) -> Floats:
            penalty_terms = np.array([penalty + t * linear + t * t * quadratic / 2, linear + t * quadratic])
            return sum(self.shards.map_shards(TrainingRows.evaluate_step, t), penalty_terms)

        t = search_step_length(evaluate_step, self.objective, -solution.gain)
        self.shards.map_shards(TrainingRows.take_step, t)
        self.beta = self.beta + t * solution.step
        self.steps, self._iterations = self.steps + 1, solution.iterations
        self.decrement = float(np.sqrt(max(solution.gain + solution.remainder, 0)))
        return ((0.15 + abs(t - 1)) * solution.gain + solution.remainder) / 2, target_gap

    def _multiply_hessian(self, direction: Floats) -> Floats:
        self._accumulated_cost += self._pass_cost
        product: Floats = np.sum(
            self.shards.map_shards(TrainingRows.multiply_hessian, self.basis.compute_coefficients(direction)),
            axis=0,
        )
        penalty_product: Floats = self.mu * self.basis.penalized * direction
        return self.basis.whiten_gradient(product) + penalty_product

    def _update_preconditioner(self, curvature: float) -> Preconditioner:
        """Return the preconditioner, rebuilt if stale, at a cost proportional to the data passes so far."""
        old, outputs = self._preconditioner, self.loss.outputs
        share = 1.0 if outputs == 1 else 0.5 / outputs
        budget = (
            max(self._accumulated_cost, 3 * self._pass_cost * (old is None))
            * PRECONDITIONER_COST_RATIO
            / (1 if self._single else 2)
        )
        budget /= 1 if outputs == 1 else 40  # a larger block gains little when outputs share it
        desired_size = int(
            np.sum(share * curvature * self.basis.mean_squares > DENSE_BLOCK_CURVATURE * self.mu)
        )
        size = min(
            self.basis.size,
            max(128, min(desired_size, int((budget / (2 * MIN_ROWS_PER_FEATURE)) ** (1 / 3)))),
        )
        count = int(np.clip(budget / (2 * size**2), MIN_ROWS_PER_FEATURE * size, 8 * size))
        if self.is_small:
            size, count = self.basis.size, self._row_count
        if (
            old is not None
            and max(
                self.shards.map_shards(TrainingRows.get_max_curvature_decrease, self.mu / self.basis.scale)
            )
            > REBUILD_CURVATURE_RATIO
        ):
            size = max(size, min(old.size, desired_size))
            count, should_rebuild = max(count, MIN_ROWS_PER_FEATURE * size), True
        else:
            should_rebuild = old is None or (
                self._iterations > REBUILD_ITERATIONS and size >= min(old.size, desired_size)
            )
        if should_rebuild:
            probes = None
            if old is not None and count < self._row_count:
                probes = self.basis.compute_coefficients(old.draw_probes(self._rng, LEVERAGE_PROBE_COUNT))
            samples = self.shards.map_shards(TrainingRows.sample_rows, probes, count + 1, self._draw_seed())
            self._preconditioner = Preconditioner(
                self.basis, samples, count, size, curvature, share, self._single
            )
            self._accumulated_cost = 0.0
        assert self._preconditioner is not None
        self._preconditioner.set_regularization(self.mu)
        return self._preconditioner

    def _is_float32_sufficient(self, mu: float, tolerance: float) -> bool:
        """Return whether float32 rounding of the kernel changes the objective by less than `tolerance`."""
        if self.is_small:
            return False
        size = float(np.square(self.basis.compute_coefficients(self.beta)[1:]).sum())
        return self._noise * (size + self.basis.inverse_trace / (mu * self._row_count)) < tolerance

    def _load_kernel(self) -> None:
        self.shards.map_shards(
            TrainingRows.load_kernel,
            self.loss,
            self.basis.kernel,
            self.basis.centers,
            self._single,
            self.device,
        )
        self.shards.map_shards(TrainingRows.set_coefficients, self.basis.compute_coefficients(self.beta))

    def _draw_seed(self) -> int:
        return int(self._rng.integers(2**32))
