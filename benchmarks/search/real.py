"""Real problems, which no setting of the search was tuned on.

Data: Rat43 and MGH09 from NIST's Statistical Reference Datasets; the isomerization of α-pinene from Box,
Hunter, MacGregor and Erjavec (1973); the Hudson's Bay Company's lynx and hare pelts, 1900 to 1920; and the
UCI wine data, as shipped with scikit-learn.
"""

import numpy as np
from scipy.integrate import odeint
from scipy.linalg import expm
from scipy.signal import step
from sklearn.datasets import load_wine
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from benchmarks.search.cases import Case
from kernelsos.solver.arrays import Floats


def _parse_numbers(text: str) -> Floats:
    return np.array(text.split(), dtype=float)


ONIONS = _parse_numbers(
    "16.08 33.83 65.8 97.2 191.55 326.2 386.87 520.53 590.03 651.92 724.93 699.56 689.96 637.56 717.41"
)
RATES = _parse_numbers(".1957 .1947 .1735 .16 .0844 .0627 .0456 .0342 .0323 .0235 .0246")
DILUTIONS = _parse_numbers("4 2 1 .5 .25 .167 .125 .1 .0833 .0714 .0625")
MINUTES = _parse_numbers("1230 3060 4920 7800 10680 15030 22620 36420")
SHARES = _parse_numbers("""
    88.35 76.4 65.1 50.4 37.5 25.9 14 4.5    7.3 15.6 23.1 32.9 42.7 49.1 57.4 63.1
    2.3 4.5 5.3 6 6 5.9 5.1 3.8    .4 .7 1.1 1.5 1.9 2.2 2.6 2.9    1.75 2.8 5.8 9.3 12 17 21 25.7
""").reshape(5, -1)
PELTS = _parse_numbers("""
    30 47.2 70.2 77.4 36.3 20.6 18.1 21.4 22 25.4 27.1 40.3 57 76.6 52.3 19.5 11.2 7.6 14.6 16.2 24.7
    4 6.1 9.8 35.2 59.4 41.7 19 13 8.3 9.1 7.4 8 12.3 19.5 45.7 51.1 29.7 15.8 9.7 10.1 8.6
""").reshape(2, -1)
WINES, GROWERS = load_wine(return_X_y=True)


def evaluate_rat43(b: Floats) -> float:
    return np.square(ONIONS - b[0] / (1 + np.exp(b[1] - b[2] * np.arange(1, 16))) ** (1 / b[3])).sum()


def evaluate_mgh09(b: Floats) -> float:
    x = DILUTIONS
    return np.square(RATES - b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3])).sum()


def evaluate_pinene(logs: Floats) -> float:
    """Five first-order reactions, by the logarithms of their rates."""
    flows = np.zeros((5, 5))
    flows[[1, 2, 3, 4, 2], [0, 0, 2, 2, 4]] = 10**logs
    flows -= np.diag(flows.sum(axis=0))
    return np.square(100 * expm(MINUTES[:, None, None] * flows)[:, :, 0].T - SHARES).sum()


def evaluate_lynx_and_hare(p: Floats) -> float:
    """Lotka and Volterra's four rates and the first year's two populations, fitted to the logarithms."""
    birth, predation, death, feeding, *start = p.tolist()

    def compute_growth_rates(logs: Floats, _: float) -> list[float]:
        return [birth - predation * np.exp(logs[1]), feeding * np.exp(logs[0]) - death]

    path = odeint(compute_growth_rates, np.log(start), np.arange(21.0), rtol=1e-10, atol=1e-10, mxstep=5000)
    return np.square(path.T - np.log(PELTS)).sum()


def evaluate_controller(p: Floats) -> float:
    """The time-weighted absolute error of a filtered PID controller on the plant 1/(s + 1)⁴."""
    gain, integral, derivative, lag = p
    numerator = np.polyadd(np.polymul([gain, integral], [lag, 1]), [derivative, 0, 0])
    loop = np.polyadd(np.polymul([lag, 1, 0], np.poly([-1] * 4)), numerator)
    t, y = step((numerator, loop), T=np.linspace(0, 30, 200))
    return np.trapezoid(t * np.abs(1 - y), t)


def evaluate_classifier(p: Floats) -> float:
    """An SVM's held-out hinge loss, by log C, log γ and the log weight of one class."""
    x, y, losses = scale(WINES), np.where(GROWERS == 1, 1, -1), []
    for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(x, y):
        model = SVC(C=10 ** p[0], gamma=10 ** p[1], class_weight={1: 10 ** p[2]}).fit(x[train], y[train])
        losses.extend(np.maximum(1 - y[test] * model.decision_function(x[test]), 0))
    return np.mean(losses)


def list_real_cases() -> list[Case]:
    """Their minima are taken as 0, so a run's error is its best value."""
    boxes = {
        evaluate_rat43: [(100, 1500), (0, 15), (0.1, 2), (0.2, 4)],
        evaluate_mgh09: [(0, 1), (0, 2), (0, 2), (0, 2)],
        evaluate_pinene: [(-7, -2)] * 5,
        evaluate_lynx_and_hare: [(0.1, 1.5), (0.005, 0.1), (0.1, 1.5), (0.005, 0.1), (10, 60), (1, 15)],
        evaluate_controller: [(0.1, 5), (0.01, 2), (0, 6), (0.05, 1)],
        evaluate_classifier: [(-2, 4), (-5, 1), (-1, 1)],
    }
    return [
        Case(f"real/{f.__name__.removeprefix('evaluate_')}", f, np.array(box, dtype=float), 0.0)
        for f, box in boxes.items()
    ]
