"""The optimizer as a library, with no service: by itself, and as a method of SciPy's."""

import scipy.optimize

from kernelsos.solver import minimize


def simulate(x):
    return (x[0] - 2) ** 2 + (x[1] + 1) ** 2 + 1


bounds = [(-5, 5), (-5, 5)]
result = minimize(simulate, bounds, budget=30)
print(result.x, result.fun, result.lower_bound)

result = scipy.optimize.minimize(simulate, [0, 0], method=minimize, bounds=bounds, options={"budget": 30})
print(result.x, result.fun, result.lower_bound)
