"""The eight functions of the table in Marteau-Ferey's thesis defence (2022).

Definitions and boxes follow SciPy's global benchmark set. Thurber's data are NIST's.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval
from scipy.special import expit

from benchmarks.search.cases import Case
from kernelsos.solver.arrays import Floats

TABLE = json.loads(Path(__file__).with_suffix(".json").read_text())


def evaluate_trid(x: Floats) -> float:
    return np.square(x - 1).sum() - x[1:] @ x[:-1]


def evaluate_watson(x: Floats) -> float:
    t = np.arange(30) / 29
    return x[0] ** 2 + np.square(polyval(t, polyder(x)) - polyval(t, x) ** 2 - 1).sum()


def evaluate_hartmann6(x: Floats, a: list[list[float]], p: list[list[float]], c: list[float]) -> float:
    return -np.dot(c, np.exp(-(a * np.square(x - p)).sum(axis=1)))


def evaluate_lennard_jones(x: Floats) -> float:
    r = np.linalg.norm(x[:3] - x[3:])
    return r**-12 - 2 * r**-6 if r else 0.0


def evaluate_thurber(x: Floats, t: list[float], y: list[float]) -> float:
    return np.square(y - polyval(np.array(t), x[:4]) / polyval(np.array(t), [1, *x[4:]])).sum()


def evaluate_xor(x: Floats) -> float:
    inputs = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    hidden = expit(inputs @ x[:4].reshape(2, 2).T + x[4:6])
    return np.square(expit(hidden @ x[6:8] + x[8]) - [0, 1, 1, 0]).sum()


def evaluate_paviani(x: Floats) -> float:
    return (np.log(x - 2) ** 2 + np.log(10 - x) ** 2).sum() - x.prod() ** 0.2


def evaluate_cola(x: Floats, D: list[list[float]]) -> float:
    points = np.concatenate([[0, 0, x[0], 0], x[1:]]).reshape(-1, 2)
    i, j = np.tril_indices(len(points), -1)
    return np.square(np.linalg.norm(points[i] - points[j], axis=1) - np.concatenate(D)).sum()


def list_thesis_cases() -> list[Case]:
    functions = (
        evaluate_trid,
        evaluate_watson,
        evaluate_hartmann6,
        evaluate_lennard_jones,
        evaluate_thurber,
        evaluate_xor,
        evaluate_paviani,
        evaluate_cola,
    )
    return [
        Case(f"thesis/{name}", partial(f, **row["constants"]), np.array(row["bounds"]), row["minimum"])
        for f, (name, row) in zip(functions, TABLE.items(), strict=True)
    ]
