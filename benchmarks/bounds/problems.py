"""The problems on which the bound is measured. Each is a function on the unit cube, with a known minimum."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

import numpy as np
from scipy.optimize import minimize
from scipy.stats import qmc

from benchmarks.bounds.classical import CLASSICAL
from kernelsos.solver.problem import Space


@dataclass(frozen=True)
class Case:
    f: Callable  # of one point; NaN for a failure
    d: int
    minimum: float
    custom_space: Space | None = None  # in place of the unit cube
    constraint: Callable | None = None  # returned with each value

    @cached_property
    def space(self):
        return self.custom_space or Space.from_bounds([(0, 1)] * self.d)

    @cached_property
    def spread(self):
        """R: the distance from the minimum to the median over the box."""
        x = self.space.from_unit(qmc.Sobol(self.d, seed=0).random(256))
        return float(np.nanmedian([self.f(point) for point in x])) - self.minimum


def estimate_minimum(f, space, starts):
    """Return the least value of `f`, which takes points in rows, by evolution strategies from many starts."""
    rng, d = np.random.default_rng(0), space.dim
    u = space.project_unit(rng.uniform(-0.05, 1.05, (500 * d, d)))
    u = np.vstack(
        [space.to_unit(space.round_points(np.array(starts))), u[f(space.from_unit(u)).argsort()[:12]]]
    )
    values, rows = np.nan_to_num(f(space.from_unit(u)), nan=np.inf), np.arange(len(u))
    for step in np.geomspace(0.2, 1e-5, 36):
        trials = (u[:, None] + step * rng.normal(size=(len(u), 4 * d, d))).clip(0, 1)
        results = np.nan_to_num(f(space.from_unit(trials.reshape(-1, d))), nan=np.inf).reshape(len(u), -1)
        is_better = results.min(axis=1) < values
        u[is_better] = trials[rows, results.argmin(axis=1)][is_better]
        values = np.minimum(values, results.min(axis=1))
    return float(values.min())


def find_minimum(f, d, starts=()):
    """The least value found by descents from the best of 2¹² points. `f` takes coordinates in rows."""
    u = qmc.Sobol(d, seed=0).random(2**12)
    starts = [*starts, *u[np.argsort(f(u.T))[:3]]]
    return float(min(min(f(u), minimize(f, u, bounds=[(0, 1)] * d).fun) for u in starts))


def classical(name, instance):
    """Each instance moves each face of the box up to half way to the minimizer, and so shifts its centre."""
    function, low, high, minimizer, published = CLASSICAL[name]
    d, rng = len(minimizer), np.random.default_rng([crc32(name.encode()), instance])
    low, high, minimizer = np.broadcast_arrays(low, high, np.array(minimizer, float))
    cuts = rng.uniform(0, 0.5, (2, d))
    low, high = low + cuts[0] * (minimizer - low), high - cuts[1] * (high - minimizer)

    def f(u):
        return function(*(low + (high - low) * u.T).T)

    minimum = find_minimum(f, d, [(minimizer - low) / (high - low)])
    assert abs(minimum - published) <= 1e-4 * max(abs(published), 1), (name, minimum, published)
    return Case(f, d, minimum)


def cosines(d, instance):
    """A sum of eight random waves: smooth, with a few basins."""
    rng = np.random.default_rng([d, instance])
    waves, phases, heights = (
        rng.normal(0, 6 / d**0.5, (8, d)),
        rng.uniform(0, 2 * np.pi, 8),
        rng.normal(size=8),
    )

    def f(u):
        return np.cos(u.T @ waves.T + phases) @ heights

    return Case(f, d, find_minimum(f, d))


def wells(d, instance):
    """Four broad Gaussian wells in a plain."""
    rng = np.random.default_rng([d, instance])
    centers, widths, depths = rng.uniform(0.1, 0.9, (4, d)), rng.uniform(0.12, 0.3, 4), rng.uniform(0.5, 1, 4)

    def f(u):
        return -np.exp(-np.square(u.T[..., None, :] - centers).sum(axis=-1) / (2 * widths**2)) @ depths

    return Case(f, d, find_minimum(f, d, centers))


def bbob(function, d, instance):
    import cocoex

    problem = cocoex.BareProblem("bbob", function, d, instance)
    return Case(lambda u: problem(10 * u - 5), d, problem.best_value())


def gkls(d, instance):
    """A paraboloid with ten narrow wells in it."""
    from gkls import GKLS

    problem = GKLS(d, 10, [-1, 1], -1, gen=instance)
    return Case(lambda u: problem.get_d_f((2 * u - 1).tolist()), d, -1)


def cec2022(function, d):
    import ioh

    problem = ioh.get_problem(1000 + function, 1, d, ioh.ProblemClass.CEC2022)
    return Case(lambda u: problem(200 * u - 100), d, problem.optimum.y)


def many_affine(d, instance):
    """A weighted geometric mean of several bbob functions, with a common minimizer."""
    import ioh

    problem = ioh.problem.ManyAffine(instance, d)
    return Case(lambda u: problem(10 * u - 5), d, problem.optimum.y)


def lower_regime(shape, d, instance):
    """A quadratic, less 1.5 times its median on a seventh of the box: a slab, box, ball or half-space."""
    rng = np.random.default_rng([crc32(shape.encode()), d, instance])
    center, normal, probes = rng.uniform(0.2, 0.8, d), rng.normal(size=d), rng.random((7000, d))
    width = 7 ** -(1 / {"slab": 1, "box": 2}.get(shape, d))
    anchor = width / 2 + (1 - width) * rng.random(d)
    compute_level = {
        "slab": lambda u: abs(u[:, 0] - anchor[0]),
        "box": lambda u: abs(u - anchor)[:, :2].max(axis=1),
        "ball": lambda u: np.linalg.norm(u - anchor, axis=1),
        "half-space": lambda u: u @ normal,
    }[shape]
    limit = np.quantile(compute_level(probes), 1 / 7)
    drop = 1.5 * np.median(np.square(probes - center).sum(axis=1))

    def f(u):
        return np.square(u - center).sum(axis=1) - drop * (compute_level(u) < limit)

    minimum = estimate_minimum(f, Space.from_bounds([(0, 1)] * d), [center])
    return Case(lambda u: float(f(u[None])[0]), d, minimum)
