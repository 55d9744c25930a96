"""Classical test functions, from their published formulas, each with its box, a minimizer and its minimum.

Most are catalogued by Jamil and Yang, "A literature survey of benchmark functions for global optimization
problems". Each takes its coordinates as separate arguments, which may be arrays.
"""

# ruff: noqa: E501  (a function a line)

from functools import partial
from itertools import pairwise

import numpy as np
from numpy import cos, e, exp, log, pi, sin, sqrt


def norm2(x):
    return sum(v**2 for v in x)


def ranked(x):
    return enumerate(x, 1)


def hartmann(rates, centres, *x):
    wells = zip((1, 1.2, 3, 3.2), rates, np.array(centres) / 1e4, strict=True)
    return -sum(h * exp(-sum(a * (v - c) ** 2 for v, a, c in zip(x, r, p, strict=True))) for h, r, p in wells)


def shekel(count, *x):
    sites = [(4, 4, 4, 4), (1, 1, 1, 1), (8, 8, 8, 8), (6, 6, 6, 6), (3, 7, 3, 7), (2, 9, 2, 9), (5, 5, 3, 3), (8, 1, 8, 1), (6, 2, 6, 2), (7, 3.6, 7, 3.6)]  # fmt: skip
    widths = (0.1, 0.2, 0.2, 0.4, 0.4, 0.6, 0.3, 0.7, 0.5, 0.5)
    return -sum(
        1 / (norm2(v - c for v, c in zip(x, sites[i], strict=True)) + widths[i]) for i in range(count)
    )


def levy(*x):
    w = [(v + 3) / 4 for v in x]
    middle = sum((v - 1) ** 2 * (1 + 10 * sin(pi * v + 1) ** 2) for v in w[:-1])
    return sin(pi * w[0]) ** 2 + middle + (w[-1] - 1) ** 2 * (1 + sin(2 * pi * w[-1]) ** 2)


def langermann(x, y):
    squares = [(x - a) ** 2 + (y - b) ** 2 for a, b in ((3, 5), (5, 2), (2, 1), (1, 4), (7, 9))]
    return -sum(c * exp(-s / pi) * cos(pi * s) for c, s in zip((1, 2, 5, 2, 3), squares, strict=True))


def foxholes(x, y):
    holes = ranked((a, b) for b in range(-32, 33, 16) for a in range(-32, 33, 16))
    return 1 / (0.002 + sum(1 / (i + (x - a) ** 6 + (y - b) ** 6) for i, (a, b) in holes))


def goldstein_price(x, y):
    first = 1 + (x + y + 1) ** 2 * (19 - 14 * x + 3 * x**2 - 14 * y + 6 * x * y + 3 * y**2)
    return first * (30 + (2 * x - 3 * y) ** 2 * (18 - 32 * x + 12 * x**2 + 48 * y - 36 * x * y + 27 * y**2))


def colville(a, b, c, d):
    valleys = 100 * (a**2 - b) ** 2 + (a - 1) ** 2 + (c - 1) ** 2 + 90 * (c**2 - d) ** 2
    return valleys + 10.1 * ((b - 1) ** 2 + (d - 1) ** 2) + 19.8 * (b - 1) * (d - 1)


def ackley(*x):
    return 20 + e - 20 * exp(-0.2 * sqrt(norm2(x) / len(x))) - exp(sum(cos(2 * pi * v) for v in x) / len(x))


def biggs(a, b, c, d):
    return norm2(
        c * exp(-t * a) - d * exp(-t * b) - exp(-t) + 5 * exp(-10 * t) for t in np.arange(1, 11) / 10
    )


def branin(x, y):
    return (y - 5.1 * x**2 / (4 * pi**2) + 5 * x / pi - 6) ** 2 + 10 * (1 - 1 / (8 * pi)) * cos(x) + 10


def product(terms):
    return np.prod(list(terms), axis=0)


hartmann3 = partial(hartmann, [(3, 10, 30), (0.1, 10, 35)] * 2, [(3689, 1170, 2673), (4699, 4387, 7470), (1091, 8732, 5547), (381, 5743, 8828)])  # fmt: skip
hartmann6 = partial(
    hartmann,
    [(10, 3, 17, 3.5, 1.7, 8), (0.05, 10, 17, 0.1, 8, 14), (3, 3.5, 1.7, 10, 17, 8), (17, 8, 0.05, 10, 0.1, 14)],
    [(1312, 1696, 5569, 124, 8283, 5886), (2329, 4135, 8307, 3736, 1004, 9991), (2348, 1451, 3522, 2883, 3047, 6650), (4047, 8828, 8732, 5743, 1091, 381)],
)  # fmt: skip

# name: (function, low, high, minimizer, minimum). The minimizer's length is the dimension.
# fmt: off
CLASSICAL = {
    "ackley": (ackley, -32, 32, [0] * 4, 0),
    "adjiman": (lambda x, y: cos(x) * sin(y) - x / (y**2 + 1), -1, (2, 1), [2, 0.10578], -2.02181),
    "alpine 1": (lambda *x: sum(abs(v * sin(v) + 0.1 * v) for v in x), -10, 10, [0] * 3, 0),
    "alpine 2": (lambda *x: product(sqrt(v) * sin(v) for v in x), 0, 10, [7.917, 4.8158], -6.1295),
    "bartels conn": (lambda x, y: abs(x**2 + y**2 + x * y) + abs(sin(x)) + abs(cos(y)), -500, 500, [0, 0], 1),
    "beale": (lambda x, y: norm2(c - x + x * y**i for i, c in ranked((1.5, 2.25, 2.625))), -4.5, 4.5, [3, 0.5], 0),
    "biggs 4": (biggs, 0, 20, [1, 10, 1, 5], 0),
    "bird": (lambda x, y: sin(x) * exp((1 - cos(y)) ** 2) + cos(y) * exp((1 - sin(x)) ** 2) + (x - y) ** 2, -2 * pi, 2 * pi, [4.70104, 3.15294], -106.7645),
    "bohachevsky": (lambda x, y: x**2 + 2 * y**2 - 0.3 * cos(3 * pi * x) - 0.4 * cos(4 * pi * y) + 0.7, -15, 15, [0, 0], 0),
    "booth": (lambda x, y: (x + 2 * y - 7) ** 2 + (2 * x + y - 5) ** 2, -10, 10, [1, 3], 0),
    "branin": (branin, (-5, 0), (10, 15), [pi, 2.275], 0.397887),
    "brown": (lambda *x: sum((a**2) ** (b**2 + 1) + (b**2) ** (a**2 + 1) for a, b in pairwise(x)), -1, 4, [0] * 3, 0),
    "bukin 4": (lambda x, y: 100 * y**2 + 0.01 * abs(x + 10), (-15, -3), (-5, 3), [-10, 0], 0),
    "bukin 6": (lambda x, y: 100 * sqrt(abs(y - x**2 / 100)) + 0.01 * abs(x + 10), (-15, -3), (-5, 3), [-10, 1], 0),
    "carrom table": (lambda x, y: -((cos(x) * cos(y) * exp(abs(1 - sqrt(x**2 + y**2) / pi))) ** 2) / 30, -10, 10, [9.64617] * 2, -24.15682),
    "chichinadze": (lambda x, y: x**2 - 12 * x + 11 + 10 * cos(pi * x / 2) + 8 * sin(2.5 * pi * x) - 0.2 * sqrt(5) * exp(-((y - 0.5) ** 2) / 2), -30, 30, [6.18987, 0.5], -42.94439),
    "colville": (colville, -10, 10, [1] * 4, 0),
    "cosine mixture": (lambda *x: norm2(x) - 0.1 * sum(cos(5 * pi * v) for v in x), -1, 1, [0] * 4, -0.4),
    "cross in tray": (lambda x, y: -1e-4 * (abs(sin(x) * sin(y) * exp(abs(100 - sqrt(x**2 + y**2) / pi))) + 1) ** 0.1, -10, 10, [1.34941] * 2, -2.06261),
    "cube": (lambda x, y: 100 * (y - x**3) ** 2 + (1 - x) ** 2, -10, 10, [1, 1], 0),
    "deb 1": (lambda *x: -sum(sin(5 * pi * v) ** 6 for v in x) / len(x), -1, 1, [0.1] * 3, -1),
    "deckkers aarts": (lambda x, y: 1e5 * x**2 + y**2 - (x**2 + y**2) ** 2 + 1e-5 * (x**2 + y**2) ** 4, -20, 20, [0, 14.9451], -24776.518),
    "dixon price": (lambda *x: (x[0] - 1) ** 2 + sum((i + 1) * (2 * b**2 - a) ** 2 for i, (a, b) in ranked(pairwise(x))), -10, 10, [2 ** (2 ** (1 - i) - 1) for i in range(1, 5)], 0),
    "drop wave": (lambda *x: -(1 + cos(12 * sqrt(norm2(x)))) / (norm2(x) / 2 + 2), -5.12, 5.12, [0, 0], -1),
    "easom": (lambda x, y: -cos(x) * cos(y) * exp(-((x - pi) ** 2) - (y - pi) ** 2), -100, 100, [pi, pi], -1),
    "egg crate": (lambda *x: norm2(x) + 25 * norm2(map(sin, x)), -5, 5, [0, 0], 0),
    "eggholder": (lambda x, y: -(y + 47) * sin(sqrt(abs(y + x / 2 + 47))) - x * sin(sqrt(abs(x - y - 47))), -512, 512, [512, 404.2319], -959.6407),
    "exponential": (lambda *x: -exp(-norm2(x) / 2), -1, 1, [0] * 5, -1),
    "foxholes": (foxholes, -65.536, 65.536, [-31.978] * 2, 0.998004),
    "freudenstein roth": (lambda x, y: (x - 13 + ((5 - y) * y - 2) * y) ** 2 + (x - 29 + ((y + 1) * y - 14) * y) ** 2, -10, 10, [5, 4], 0),
    "giunta": (lambda *x: 0.6 + sum(sin(t) + sin(t) ** 2 + sin(4 * t) / 50 for t in (16 * v / 15 - 1 for v in x)), -1, 1, [0.46732] * 2, 0.06447),
    "goldstein price": (goldstein_price, -2, 2, [0, -1], 3),
    "griewank": (lambda *x: 1 + norm2(x) / 4000 - product(cos(v / sqrt(i)) for i, v in ranked(x)), -100, 100, [0] * 3, 0),
    "hansen": (lambda x, y: sum(i * cos((i - 1) * x + i) for i in range(1, 6)) * sum(i * cos((i + 1) * y + i) for i in range(1, 6)), -10, 10, [-1.30671, -1.42513], -176.5418),
    "hartmann 3": (hartmann3, 0, 1, [0.114614, 0.555649, 0.852547], -3.86278),
    "hartmann 6": (hartmann6, 0, 1, [0.20169, 0.150011, 0.476874, 0.275332, 0.311652, 0.6573], -3.32237),
    "helical valley": (lambda x, y, z: 100 * ((z - 5 / pi * np.arctan2(y, x)) ** 2 + (sqrt(x**2 + y**2) - 1) ** 2) + z**2, -10, 10, [1, 0, 0], 0),
    "himmelblau": (lambda x, y: (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2, -5, 5, [3, 2], 0),
    "holder table": (lambda x, y: -abs(sin(x) * cos(y) * exp(abs(1 - sqrt(x**2 + y**2) / pi))), -10, 10, [8.05502, 9.66459], -19.2085),
    "hosaki": (lambda x, y: (1 - 8 * x + 7 * x**2 - 7 * x**3 / 3 + x**4 / 4) * y**2 * exp(-y), 0, (5, 6), [4, 2], -2.3458),
    "jennrich sampson": (lambda x, y: norm2(2 + 2 * i - exp(i * x) - exp(i * y) for i in range(1, 11)), -1, 1, [0.257825] * 2, 124.3622),
    "langermann": (langermann, 0, 10, [2.00299, 1.0061], -5.16213),
    "levy": (levy, -10, 10, [1] * 5, 0),
    "levy 13": (lambda x, y: sin(3 * pi * x) ** 2 + (x - 1) ** 2 * (1 + sin(3 * pi * y) ** 2) + (y - 1) ** 2 * (1 + sin(2 * pi * y) ** 2), -10, 10, [1, 1], 0),
    "matyas": (lambda x, y: 0.26 * (x**2 + y**2) - 0.48 * x * y, -10, 10, [0, 0], 0),
    "mccormick": (lambda x, y: sin(x + y) + (x - y) ** 2 - 1.5 * x + 2.5 * y + 1, (-1.5, -3), (4, 3), [-0.54719, -1.54719], -1.9132),
    "michalewicz": (lambda *x: -sum(sin(v) * sin(i * v**2 / pi) ** 20 for i, v in ranked(x)), 0, pi, [2.2029, 1.5708, 1.285, 1.9231, 1.7205], -4.687658),
    "miele cantrell": (lambda a, b, c, d: (exp(-a) - b) ** 4 + 100 * (b - c) ** 6 + np.tan(c - d) ** 4 + a**8, -1, 1, [0, 1, 1, 1], 0),
    "parsopoulos": (lambda x, y: cos(x) ** 2 + sin(y) ** 2, -5, 5, [pi / 2, 0], 0),
    "paviani": (lambda *x: sum(log(v - 2) ** 2 + log(10 - v) ** 2 for v in x) - product(x) ** 0.2, 2.001, 9.999, [9.350266] * 10, -45.77847),
    "pen holder": (lambda x, y: -exp(-1 / abs(cos(x) * cos(y) * exp(abs(1 - sqrt(x**2 + y**2) / pi)))), -11, 11, [9.64617] * 2, -0.963535),
    "periodic": (lambda *x: 1 + norm2(map(sin, x)) - 0.1 * exp(-norm2(x)), -10, 10, [0, 0], 0.9),
    "perm": (lambda *x: norm2(sum((i**k + 0.5) * ((v / i) ** k - 1) for i, v in ranked(x)) for k in range(1, 4)), -3, 4, [1, 2, 3], 0),
    "powell": (lambda a, b, c, d: (a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4, -4, 5, [0] * 4, 0),
    "power sum": (lambda *x: norm2(sum(v**k for v in x) - b for k, b in ranked((8, 18, 44, 114))), 0, 4, [1, 2, 2, 3], 0),
    "qing": (lambda *x: norm2(v**2 - i for i, v in ranked(x)), -500, 500, [1, sqrt(2), sqrt(3)], 0),
    "quintic": (lambda *x: sum(abs(v**5 - 3 * v**4 + 4 * v**3 + 2 * v**2 - 10 * v - 4) for v in x), -10, 10, [-1] * 3, 0),
    "rastrigin": (lambda *x: sum(10 + v**2 - 10 * cos(2 * pi * v) for v in x), -5.12, 5.12, [0] * 3, 0),
    "rosenbrock": (lambda *x: sum(100 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in pairwise(x)), -5, 10, [1] * 4, 0),
    "salomon": (lambda *x: 1 - cos(2 * pi * sqrt(norm2(x))) + sqrt(norm2(x)) / 10, -100, 100, [0] * 3, 0),
    "schaffer 2": (lambda x, y: 0.5 + (sin(x**2 - y**2) ** 2 - 0.5) / (1 + (x**2 + y**2) / 1000) ** 2, -100, 100, [0, 0], 0),
    "schwefel": (lambda *x: sum(418.982887 - v * sin(sqrt(abs(v))) for v in x), -500, 500, [420.9687] * 3, 0),
    "schwefel 2.21": (lambda *x: np.abs(x).max(axis=0), -100, 100, [0] * 4, 0),
    "schwefel 2.22": (lambda *x: sum(map(abs, x)) + product(map(abs, x)), -10, 10, [0] * 4, 0),
    "shekel 10": (partial(shekel, 10), 0, 10, [4] * 4, -10.5364),
    "shekel 5": (partial(shekel, 5), 0, 10, [4] * 4, -10.1532),
    "shubert": (lambda *x: product(sum(i * cos((i + 1) * v + i) for i in range(1, 6)) for v in x), -10, 10, [-1.42513, -0.80032], -186.7309),
    "six-hump camel": (lambda x, y: (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2, (-3, -2), (3, 2), [0.0898, -0.7126], -1.031628),
    "step": (lambda *x: norm2(np.floor(v + 0.5) for v in x), -100, 100, [0] * 3, 0),
    "styblinski tang": (lambda *x: sum(v**4 - 16 * v**2 + 5 * v for v in x) / 2, -5, 5, [-2.903534] * 4, -156.66466),
    "three-hump camel": (lambda x, y: 2 * x**2 - 1.05 * x**4 + x**6 / 6 + x * y + y**2, -5, 5, [0, 0], 0),
    "trefethen": (lambda x, y: exp(sin(50 * x)) + sin(60 * exp(y)) + sin(70 * sin(x)) + sin(sin(80 * y)) - sin(10 * (x + y)) + (x**2 + y**2) / 4, -10, 10, [-0.024403, 0.210612], -3.306869),
    "trid": (lambda *x: norm2(v - 1 for v in x) - sum(a * b for a, b in pairwise(x)), -36, 36, [6, 10, 12, 12, 10, 6], -50),
    "ursem 1": (lambda x, y: -sin(2 * x - pi / 2) - 3 * cos(y) - x / 2, (-2.5, -2), (3, 2), [1.69714, 0], -4.81681),
    "vincent": (lambda *x: -sum(sin(10 * log(v)) for v in x), 0.25, 10, [7.70628] * 3, -3),
    "wavy": (lambda *x: 1 - sum(cos(10 * v) * exp(-(v**2) / 2) for v in x) / len(x), -pi, pi, [0, 0], 0),
    "xin-she yang 2": (lambda *x: sum(map(abs, x)) * exp(-sum(sin(v**2) for v in x)), -2 * pi, 2 * pi, [0, 0], 0),
    "zakharov": (lambda *x: norm2(x) + sum((sum(i * v for i, v in ranked(x)) / 2) ** k for k in (2, 4)), -5, 10, [0] * 5, 0),
    "zettl": (lambda x, y: (x**2 + y**2 - 2 * x) ** 2 + x / 4, -5, 10, [-0.0299, 0], -0.003791),
    "zirilli": (lambda x, y: x**4 / 4 - x**2 / 2 + x / 10 + y**2 / 2, -10, 10, [-1.0465, 0], -0.352386),
}
# fmt: on
