"""Options for ending a local search, and starting the next."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TerminationOptions:
    """Tolerances on values are relative to the typical height of the first points above the center."""

    min_radius: float = 1e-9  # of the trust region's longest axis
    max_stagnant_steps: tuple[int, int] = (4, 10)  # 4·d + 10 steps without a new center
    min_steps: int = 3
    progress_window: tuple[int, int] = (2, 4)  # 2·d + 4 steps
    accurate_loo_error: float = 0.02  # below it two equal values show convergence, and otherwise three
    point_tolerance: float = 1e-4  # those values must come from points this close
    rounding_tolerance: float = 1e-12  # relative to the value itself
    absolute_tolerance: float = 1e-17
    coarse_tolerance: float = 1e-5  # enough for a local search that is not the best
    gap_fraction: float = 0.05  # of the job's `tolerance`: a smaller potential gain is not pursued
    dominance_factor: float = 2.0  # a local search this many potential gains above a known minimum ends
    slow_dominance_factor: float = 20.0  # the same once convergence is slow
    slow_tolerance: float = 3e-3  # a smaller potential gain after `slow_steps` is slow convergence
    slow_steps: int = 30  # times d
    suspension_budget: int = 70  # times d: a slow local search is suspended while more than this remains
    noisy_steps: int = 25  # times d: the length of a local search under noise
    confirmation_budget: int = 12  # times d: under noise, the last evaluations return to the best point


@dataclass(frozen=True, kw_only=True)
class RestartOptions:
    """Exploration between local searches, in rounds that alternate between two kinds of point."""

    space_filling_size: int = 1  # times d: points in a space-filling round
    tightening_size: int = 2  # times d: points in a round that tightens the bound
    use_space_filling: bool = True
    use_tightening: bool = True
    candidate_count: int = 8  # random points, of which a space-filling point is the furthest from all others
    boundary_margin: float = 0.05  # those keep this far from the faces
    final_phase: int = 8  # times d: the last evaluations only tighten the bound
    min_budget: int = 3  # times d: no restart with less
    basin_distance: float = 0.15  # times √d: a point this far from every minimum is in another basin
    max_model_points: int = 150  # of the global GP for the hill-valley test
    model_iterations: int = 4
    max_tested_points: int = 30
    path_point_count: int = 8  # on each segment of that test
    max_stored_points: int = 200  # exploration points that stay candidates for a restart

    use_coverage: bool = True  # sample the regions that a statistical bound needs, before any restart
    coverage_candidate_count: int = 128
    coverage_hit_rate: float = 0.26  # the fraction of the empty balls that one such point is expected to hit
    coverage_slack: int = 3  # evaluations beyond the estimate, where they are the last of the budget
    max_coverage_points: int = 50  # plus 3 for each choice and coordinate
    # Of the budget: the most for which a local search is interrupted. The second applies under noise, with a
    # tolerance, or once the best two values agree to `coverage_precision` of the typical height.
    max_coverage_fractions: tuple[float, float] = (0.15, 0.6)
    coverage_precision: float = 1e-7
    coverage_distance: float = 3e-4  # and their points are this close
