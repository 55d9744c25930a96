"""Options of one local search."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class DatasetOptions:
    max_distance: float = 10.0  # in box widths: an imported point further out is ignored
    penalty_ratio: float = 1e5  # a value this many times higher above the best than all others is a failure
    min_penalty_extent: float = 0.1  # but only if the others span this much of the box
    min_penalty_variation: float = 1e-3  # and vary by this fraction of the best value
    min_multi_objective_penalty: float = 1e15  # with several objectives, it must also be this large


@dataclass(frozen=True, kw_only=True)
class InitialDesignOptions:
    step_length: float = 0.2  # along each axis


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Which points the local surrogates are fitted to, and for how many Newton iterations."""

    quadratic_multiple: float = 1.2  # points for each coefficient of a full quadratic
    extra_points: int = 5  # times d
    max_points: int = 320  # or `min_points`, if that is larger
    min_points: int = 4  # times d
    noisy_multiple: int = 4  # under noise, this many times more points, up to `max_points`
    max_context_points: int = 400  # well-separated earlier points that a new local search inherits
    resumed_points: int = 20  # times d, plus d²: nearest points that a resumed local search owns
    max_constraints: int = 8  # returned constraints that get a surrogate, the tightest first
    max_constraint_slack: float = 3.0  # in its range over the training points: a looser one gets none
    constraint_margin: float = 1.0  # in posterior standard deviations
    equality_inset: float = 0.8  # of its tolerance: an equality has this in place of the margin
    double_iteration_dim: int = 8  # below this d, each result earns two iterations, and otherwise one
    max_iterations: int = 6  # in one fit
    resumed_iterations: tuple[int, int] = (5, 20)  # range for the first fit of a resumed local search


@dataclass(frozen=True, kw_only=True)
class StepOptions:
    kappa: float = 2.8  # of the lower confidence bound μ − kappa·σ
    final_kappa: float = 2.0  # in the final phase
    final_phase: int = 8  # times d: the last evaluations of the budget
    exploitation_interval: float | None = 0.55  # times d: one step in so many has kappa = 0; None for never
    noisy_exploitation_interval: float = 3.0  # the same under noise
    final_exploitation_steps: int = 2  # the budget's last evaluations all have kappa = 0
    max_random_probability: float = 0.6  # of a sampled step; it is the squared relative LOO error up to this
    random_radius: float = 0.5  # typical length of a sampled step, in trust radii
    fallback_radius: float = 0.4  # the same, where the subproblem's solution is too near another point
    random_kappa: float = 2.0  # ranks the samples
    noisy_random_kappa: float = 100.0  # under noise: the least known points locate the minimum best
    min_spacing: float = 0.025  # times d clipped to 4..10: trust radii between a step and all other points
    pending_spacing: float = 0.025  # distance from a pending point, over the step's length
    pending_radius_factor: float = 0.65  # while steps are pending, each of which pushes the next outwards
    max_pending: int = 8  # plus 2d: further points go to exploration
    max_roundings: int = 6  # of the discrete coordinates, for which the continuous ones are solved again


@dataclass(frozen=True, kw_only=True)
class RadiusOptions:
    """Initial radii are multiplied by √d. A shrink rate is in log radius for d steps."""

    first_radius: float = 0.18  # of the first local search, and of all once convergence is slow
    restart_radius: float = 0.07  # of later ones, which should stay in their own basin
    resumed_range: tuple[float, float] = (1e-6, 0.25)  # of a local search among existing points
    noisy_resumed_radius: float = 0.1  # its minimum under noise
    expansion: float = 1.5  # after a success the radius is at least this many step lengths
    shrink_rate: float = 0.65
    final_shrink_rate: float = 1.2
    error_damping: float = 8.0  # the rate is divided by 1 + this · (relative LOO error)²
    final_error_damping: float = 2.0
    min_shrink_rate: float = 5.0  # over d², since a restart is cheap in few dimensions
    fallback_shrink_rate: float = 1.0
    boundary_fraction: float = 0.9  # of the radius: a longer step is on the boundary
    pending_damping: int = 10  # this many pending steps halve the rate
    noisy_expansion_rate: float = 0.5
    min_signal_to_noise: float = 1.5  # the mean's variation over the region, below which the region expands


@dataclass(frozen=True, kw_only=True)
class SubproblemOptions:
    sample_count: int = 120  # candidates for a sampled step
    start_count: int = 60  # random points, the best of which starts SLSQP
    start_decades: float = 2.0  # their lengths are log-uniform over this many decades below the radius
    max_iterations: int = 15  # of SLSQP
    exploration_tolerance: float = 1e-3  # SLSQP's ftol where kappa > 0
    exploitation_tolerance: float = 1e-12  # and where kappa = 0
    rounding_count: int = 20  # random roundings of the relaxed solution
    rounding_spread: float = 0.6  # in grid steps


@dataclass(frozen=True, kw_only=True)
class NoiseOptions:
    probe_distance: float = 1e-7  # two points this close differ only by noise
    isolation_distance: float = 1e-4  # unless others are this close too, as at a cusp or a discontinuity
    probe_count: int = 3  # pairs that measure the noise
    probe_loo_error: float = 0.6  # a relative LOO error above this calls for a first probe
    discrete_probe_error: float = 0.3  # the same in a discrete space, where the probe is a replicate
    probe_budget: int = 6  # times d: the later probes need this much budget
    max_noise_factor: float = 2.5  # the surrogate's noise is at most this times the measured one
    max_std_error_factor: float = 2.0  # or this times the reported standard error
    min_pooled_degrees: int = 8  # of freedom, from which replicates alone determine the noise
    confirmation_fraction: float = (
        0.15  # of the budget: its end goes to replicates, in a noisy discrete space
    )
    replication_kappa: float = 4.0  # of the lower confidence bound that selects the candidates to replicate
    max_replication_candidates: int = 40
    lookahead_fraction: float = 0.1  # of the remaining budget: the replicates that the selection assumes
