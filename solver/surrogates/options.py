"""Tuning constants of the local surrogates. They are part of `SearchOptions`."""

from dataclasses import dataclass
from typing import NamedTuple


class KernelParameters(NamedTuple):
    """The scalar hyperparameters of `LocalGP`. The defaults are the prior's mean."""

    log_linear_weight: float = 0.0
    log_remainder_weight: float = -2.0
    log_length: float = 0.5
    warp_power: float = 1.0  # of the Box–Cox transform; 1 is the identity
    log_warp_offset: float = 0.0
    log_nugget: float = -2.0  # used only for noisy values


@dataclass(frozen=True, kw_only=True)
class LocalGPOptions:
    """The kernel of `LocalGP`, and the prior and step control of its hyperparameters."""

    smoothness: float = 3.5  # ν of the Matérn remainder
    isotropic_weight: float = 1.0  # of the kernel's ‖v‖²‖v′‖² term
    core_squared_radius: float = 0.4  # within this ‖v‖², the remainder's amplitude is nearly constant
    growth_exponent: float = 1.8  # over √d: how fast that amplitude grows with ‖v‖²

    prior_std: tuple[float, ...] = (3, 4, 0.9, 0.14, 1.5, 5)  # one for each of `KernelParameters`
    max_steps: tuple[float, ...] = (2, 2, 0.5, 0.25, 1, 2)  # in one Newton iteration
    lower_limits: tuple[float, ...] = (-15, -25, -3, -0.5, -4, -25)
    upper_limits: tuple[float, ...] = (20, 15, 2.5, 2.5, 5, 15)
    min_damping: float = 0.3  # over the square of `max_steps`

    alignment_penalty: float = 0.42  # times d: on a metric that is not aligned with the axes
    anisotropy_penalty: float = 0.2  # times d: on the metric's log eigenvalues
    max_penalty_gradient: float = 0.35  # times d: both saturate here, so strong anisotropy stays possible
    metric_damping: float = 0.25  # times d·(d + 4)
    max_metric_step: float = 0.5  # in the log of an eigenvalue of metric·metricᵀ
    min_axis_ratio: float = 1e-6  # the metric's smallest singular value over its largest
    max_full_metric_dim: int = 60  # above it, the metric is diagonal


@dataclass(frozen=True, kw_only=True)
class FailureOptions:
    """The classifier that keeps steps out of a region where evaluations fail."""

    length: float = 2.0  # of the Gaussian kernel, in trust radii
    regularization: float = 1e-6
    margin: float = 6.0  # in log odds: a step needs odds of failure below exp(−margin)
    center_slack: float = 0.1  # in log odds: how far inside the constraint the center always is
    max_distance: float = 6.0  # in trust radii: failures further away are ignored
    memory_steps: int = 3  # plus d: after this many steps without a failure, the classifier is dropped
