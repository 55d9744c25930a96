"""Options of the least-squares strategy."""

from dataclasses import dataclass, field

from kernelsos.solver.surrogates.residual_model import ResidualModelOptions


@dataclass(frozen=True, kw_only=True)
class LeastSquaresOptions:
    """The trust region is a box, whose half-width is the radius. Tolerances are relative to the value."""

    model: ResidualModelOptions = field(default_factory=ResidualModelOptions)

    design_step: float = 0.02  # along each axis, before the first model
    restart_design_step: float = 0.01  # the same after a restart, which should stay in its own basin
    stencil_step: float = 1e-5  # the same at an exact fit, whose last steps are too short for standard errors
    exact_fit_ratio: float = 1e-14  # a fit is exact below this fraction of the first points' median value
    min_novelty: float = 0.3  # the fraction of a design step that must lie outside the span of the others
    training_size: tuple[int, int] = (4, 3)  # the 4·d + 3 nearest rows
    noisy_training_multiple: int = 4
    max_noisy_training_size: int = 150
    noise_ratios: tuple[float, ...] = (1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1)  # see `fit_shared_model`
    rounding_ratios: tuple[float, ...] = (0, 1e-14, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2)
    penalty_ratio: float = 1e10  # a value this many times the first points' median may stand for a failure
    outlier_ratio: float = 100.0  # a row that differs this much more than the median row is left out

    first_radius: float = 0.2
    restart_radius: float = 0.2
    shrink_factor: float = 0.6  # at each model step; a successful one then expands the radius to cover it
    overshoot_ratio: float = 30.0  # a step whose value is this many times the center's has overshot
    overshoot_factor: float = 0.4  # the radius is then at most this fraction of its longest coordinate
    min_radius: float = 1e-12
    max_iterations: int = 10  # of Gauss–Newton on the model
    slsqp_iterations: int = 50  # where that solution violates a constraint
    max_roundings: int = 4  # of the discrete coordinates, for which the continuous ones are solved again
    max_pending: int = 2  # plus d: further points go to exploration

    geometry_ratio: float = 2.0  # the gain that the gradient's error may hide, over the predicted gain
    geometry_radius: float = 0.5  # the longest geometry step, in trust radii
    min_geometry_gain: float = 1e-4  # a geometry step changes the model's value by at least this
    noisy_geometry_gain: float = 5.0  # or by this times the noise's total variance
    probe_loo_error: float = 0.1  # a good fit that ends with a larger relative error is tested for noise
    noisy_radius: float = 0.1  # the least radius under noise

    tolerance: float = 1e-9  # a local search ends when the gain that it may still make is smaller
    coarse_tolerance: float = 1e-3  # the same, to suspend one whose fit is poor
    first_tolerance: float = 1e-6  # and for the first local search
    poor_fit_ratio: float = 0.02  # a fit is poor above this fraction of the first points' median value
    zero_value: float = 1e-26  # below this fraction of that median, the residuals are rounding errors
    dominance_factor: float = 3.0  # a local search this many recent gains above the best minimum ends
    min_progress: float = 0.02  # a local search that gains less over its window of steps is suspended
    first_min_progress: float = 1e-3  # the same for the first, since most problems have one basin
    progress_window: tuple[int, int] = (2, 2)  # 2·d + 2 steps
    short_window: int = 4  # steps, for a poor fit or a local search above the best minimum
    refinement_delays: tuple[int, int] = (6, 60)  # times d: until a suspended best fit, good or poor, resumes
    refinement_budget: int = 4  # times d: or at once, if no more than this remains

    round_size: float = 2.0  # times d: exploration points between local searches
    good_fit_rounds: int = 8  # after a good fit, one round in so many ends with a restart
    candidate_count: int = 150  # of which the global model selects an exploration point
    target_ratio: float = 0.7  # it is the likeliest to reach this fraction of the best value
    mutation_fraction: float = 0.6  # of the exploration points copy the best, and redraw a few coordinates
    extra_mutation_rate: float = 0.3  # the mean number of further coordinates redrawn
    boundary_margin: float = 0.02  # candidates keep this far from the faces
    pending_spacing: float = 0.08  # times √d: and this far from pending and failed points
    risk_ratio: float = 1.5  # a candidate is risky unless failures are this much further than a success
    risk_fraction: float = 0.25  # of the exploration points may be risky
    basin_distance: float = 0.05  # of a restart from every minimum, along the axis of least length
    exploration_leverage: float = 0.97  # the global model's `max_leverage`; the bound's is more cautious
    max_reachable_fraction: float = 0.5  # of a good fit's value: see `measure_reachable_fraction`
    max_change_ratio: float = 30.0  # in that fraction, a change counts as at most this many misfits
    tightening_fraction: float = 0.85  # of the exploration points, after a good fit
    tolerance_tightening_fraction: float = 0.5  # after any other fit, if the job has a `tolerance`
    tightening_ratio: float = 0.9  # as `target_ratio`, for those
    tightening_starts: int = 8  # and iterations, to minimize the envelope
    tightening_iterations: int = 6
    tightening_spacing: float = 0.002  # times √d: from every evaluated point
    max_model_points: int = 200
    fit_iterations: int = 5  # of the global model's lengths, once in a round
