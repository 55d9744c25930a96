"""Families of random problems, to which the bound's rule is fitted.

A shape maps rows of offsets from a center to values, and is least, with the value 0, at offset 0.
"""

from dataclasses import replace
from zlib import crc32

import numpy as np

from benchmarks.bounds.problems import Case, estimate_minimum
from kernelsos.solver.problem import Parameter, Space


def draw_log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def draw_metric(rng, d, max_ratio):
    """Return a matrix whose singular values span a random ratio up to `max_ratio`. Most are rotated."""
    rotation = np.linalg.qr(rng.normal(size=(d, d)))[0] if rng.random() < 0.7 else np.eye(d)
    return rotation * draw_log_uniform(rng, 1, max_ratio) ** -rng.permutation(np.linspace(0, 1, d))


def create_bowl(rng, d, max_ratio=1000):
    """A norm, which may be asymmetric, to a power."""
    metric, order = draw_metric(rng, d, max_ratio), rng.choice([2, 2, 2, 2, 1, 4, np.inf])
    power, skew = rng.choice([2, 2, 2, 1, 1.5, 4]), draw_log_uniform(rng, 1, 30, d) ** (rng.random() < 0.3)
    return lambda v: np.linalg.norm(v @ metric * np.where(v @ metric > 0, skew, 1), order, axis=1) ** power


def create_valley(rng, d):
    """Squares of coordinates, each bent by the previous one."""
    metric, bend = draw_metric(rng, d, 3), rng.uniform(0.5, 6)
    weights = np.append(1, draw_log_uniform(rng, 3, 1000, d - 1))
    curve = np.square if rng.random() < 0.7 else lambda z: np.sin(5 * z) / 10
    return lambda v: np.square((z := v @ metric) - bend * curve(np.pad(z, [(0, 0), (1, 0)])[:, :d])) @ weights


def create_ripples(rng, d):
    """A bowl with periodic local minima, from negligible to dominant."""
    bowl, metric = create_bowl(rng, d, 10), draw_metric(rng, d, 5) * draw_log_uniform(rng, 10, 200)
    height = draw_log_uniform(rng, 0.003, 5) * np.median(bowl(rng.uniform(-0.5, 0.5, (64, d))))
    kind, growth = rng.integers(4), draw_log_uniform(rng, 0.1, 5)

    def evaluate_shape(v):
        z = v @ metric
        radius = np.linalg.norm(z, axis=1)
        if kind == 0:
            return bowl(v) * (1 + growth * np.sin(3 * radius**0.5 + z[:, 0] / 4) ** 2)
        return bowl(v) + height * (1 - (np.cos(radius) if kind == 1 else np.cos(z).mean(axis=1)))

    return evaluate_shape


def create_basins(rng, d):
    """The least of several quadratics with different floors, which may saturate."""
    count = round(draw_log_uniform(rng, 2, 80))
    centers = np.vstack([np.zeros(d), rng.uniform(-0.6, 0.6, (count - 1, d))])
    metrics = np.array([draw_metric(rng, d, 10) * draw_log_uniform(rng, 2, 6) for _ in range(count)])
    floors = np.append(0, rng.uniform(0.02, 1, count - 1) * draw_log_uniform(rng, 0.1, 2))
    width, saturates = count ** (0.5 / d) * rng.uniform(0.5, 1.2), rng.random() < 0.5

    def evaluate_shape(v):
        squares = np.square(width * np.einsum("nki,kij->nkj", v[:, None] - centers, metrics)).sum(axis=2)
        values = (floors + squares).min(axis=1)
        return -np.expm1(-values / 2) if saturates else values

    return evaluate_shape


def create_terraces(rng, d):
    bowl, step, slope = (
        create_bowl(rng, d, 30),
        draw_log_uniform(rng, 0.005, 0.15),
        rng.choice([0, 0.01, 0.3]),
    )
    rotation = draw_metric(rng, d, 1)
    return lambda v: bowl(step * np.round(v @ rotation / step)) + slope * bowl(v @ rotation)


def create_misfit(rng, d):
    """The sum of squares of a model's residuals: exponentials, saturating units or oscillations."""
    weights = rng.normal(size=(d, count := 3 * d + 3)) * draw_log_uniform(rng, 0.7, 5)
    weights, biases = draw_metric(rng, d, 30) @ weights, rng.normal(size=count)
    response = [np.exp, np.tanh, np.sin, lambda z: 1 / (1 + z**2)][rng.integers(4)]
    return lambda v: np.square(response(v @ weights + biases) - response(biases)).sum(axis=1)


def create_normalized_shape(rng, d):
    shape = [create_bowl, create_valley, create_ripples, create_basins, create_misfit][rng.integers(5)](
        rng, d
    )
    median = np.median(shape(rng.uniform(-0.5, 0.5, (64, d))))
    return lambda v: shape(v) / median


def create_blend(rng, d):
    """A weighted arithmetic or geometric mean of two shapes."""
    first, second, weight = create_normalized_shape(rng, d), create_normalized_shape(rng, d), rng.random()
    if rng.random() < 0.5:
        return lambda v: weight * first(v) + (1 - weight) * second(v)
    return lambda v: first(v) ** weight * second(v) ** (1 - weight)


def create_funnels(rng, d):
    """The lesser of two shapes with different centers and floors."""
    first, second = create_normalized_shape(rng, d), create_normalized_shape(rng, d)
    offset, floor, ratio = rng.uniform(-0.5, 0.5, d), draw_log_uniform(rng, 0.02, 1), rng.uniform(0.5, 4)
    return lambda v: np.minimum(ratio * first(v), floor + second(v - offset))


def create_waves(rng, d):
    """Random waves with a power-law spectrum, smooth or rough, on a quadratic. Its minimum is unknown."""
    frequencies = draw_log_uniform(rng, 2, draw_log_uniform(rng, 5, 150), 24)
    waves, phases = rng.normal(size=(d, 24)) * frequencies / d**0.5, rng.uniform(0, 2 * np.pi, 24)
    heights, trend = (frequencies / 2) ** -rng.uniform(0.5, 2) / 4, rng.choice([0, 1, 5, 25]) / d
    return lambda v: np.cos(v @ waves + phases) @ heights + trend * np.square(v).sum(axis=1)


def create_wells(rng, d):
    """A sum of Gaussian wells. Its minimum is unknown."""
    count = rng.integers(1, 8)
    centers, depths = rng.uniform(-0.4, 0.4, (count, d)), rng.uniform(0.3, 1, count)
    widths = rng.uniform(0.06, 0.25, (count, d)) * d**0.35
    return lambda v: -np.exp(-np.square((v[:, None] - centers) / widths).sum(axis=2) / 2) @ depths


SHAPES = {
    "bowl": create_bowl,
    "valley": create_valley,
    "ripples": create_ripples,
    "basins": create_basins,
    "terraces": create_terraces,
    "misfit": create_misfit,
    "blend": create_blend,
    "funnels": create_funnels,
    "waves": create_waves,
    "wells": create_wells,
}


def create_case(f, space, starts):
    """Wrap `f`, which takes points in rows."""
    return Case(lambda x: float(f(x[None])[0]), space.dim, estimate_minimum(f, space, starts), space)


def create_shape_case(rng, d, family):
    """One in seven has its center outside the box."""
    shape, power = (
        SHAPES[family](rng, d),
        1 if family in ("waves", "wells") else rng.choice([1, 1, 1, 0.5, 2]),
    )
    center = rng.uniform(-0.4, 1.4, d) if rng.random() < 1 / 7 else rng.uniform(0.05, 0.95, d)
    return create_case(lambda x: shape(x - center) ** power, Space.from_bounds([(0, 1)] * d), [center])


def create_regime_case(rng, d):
    """A smooth shape that jumps, down or up, on a half-space or a box of 10 to 35% of the volume."""
    shape = [create_bowl, create_valley, create_misfit][rng.integers(3)](rng, d)
    center, anchor, normal, probes = rng.random(d), rng.random(d), rng.normal(size=d), rng.random((500, d))
    mask, is_box = rng.permutation(d) <= rng.integers(d), rng.random() < 0.5

    def compute_level(x):
        return abs((x - anchor) * mask).max(axis=1) if is_box else x @ (normal * mask)

    limit = np.quantile(compute_level(probes), rng.uniform(0.1, 0.35))
    jump = np.median(shape(probes - center)) * draw_log_uniform(rng, 0.3, 3) * rng.choice([-1, -1, -1, 1])
    space = Space.from_bounds([(0, 1)] * d)
    return create_case(lambda x: shape(x - center) + jump * (compute_level(x) < limit), space, [center])


def create_choice_case(rng, d):
    """A category selects the center, the floor and maybe the shape. It may activate the last parameter."""
    count, is_conditional = int(rng.integers(2, 5)), d > 1 and rng.random() < 0.3
    shapes = [create_normalized_shape(rng, d) for _ in range(count if rng.random() < 0.5 else 1)]
    centers = rng.uniform(0.2, 0.8, d) + rng.normal(size=(count, d)) * rng.choice([0, 0.1, 0.3])
    floors = rng.random(count) * draw_log_uniform(rng, 0.03, 3)
    conditions = [()] * (d - 1) + [{"choice": [1]} if is_conditional else ()]
    numbers = (Parameter(f"x{i}", 0, 1, active_if=conditions[i]) for i in range(d))
    space = Space((*numbers, Parameter.choice("choice", count)))

    def f(x):
        values = [floors[k] + shapes[k % len(shapes)](x[:, :d] - centers[k]) for k in range(count)]
        return np.choose(x[:, d].astype(int), values)

    return create_case(f, space, np.column_stack([centers, range(count)]))


def create_grid_case(rng, d):
    """Some or all parameters have steps."""
    shape, center = create_normalized_shape(rng, d), rng.uniform(0.05, 0.95, d)
    stepped_count = d if rng.random() < 0.5 and d > 1 else max(d // 2, 1)
    steps = [
        *rng.choice([0.2, 0.1, 0.05, 0.02][2 * (d == 1) :], stepped_count),
        *[None] * (d - stepped_count),
    ]
    space = Space(tuple(Parameter(f"x{i}", 0, 1, step) for i, step in enumerate(steps)))
    return create_case(lambda x: shape(x - center), space, [center])


def create_constrained_case(rng, d):
    """A half-space near the center either fails, or violates a returned constraint."""
    shape, center, normal = create_normalized_shape(rng, d), rng.uniform(0.2, 0.8, d), rng.normal(size=d)
    limit = center @ normal + rng.uniform(-0.15, 0.1) * np.linalg.norm(normal)
    space = Space.from_bounds([(0, 1)] * d)
    case = create_case(lambda x: np.where(x @ normal > limit, np.nan, shape(x - center)), space, [center])
    if rng.random() < 0.5:
        return case
    return replace(
        case, f=lambda x: float(shape(x[None] - center)[0]), constraint=lambda x: x @ normal - limit
    )


VARIANTS = {
    "regime": create_regime_case,
    "choices": create_choice_case,
    "grid": create_grid_case,
    "constrained": create_constrained_case,
}
FAMILIES = [*SHAPES, *VARIANTS]


def generate_case(family, d, instance):
    rng = np.random.default_rng([crc32(family.encode()), d, instance])
    return VARIANTS[family](rng, d) if family in VARIANTS else create_shape_case(rng, d, family)
