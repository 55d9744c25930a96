"""Print the integrated absolute error of a controller, after a step, on a plant with three lags.

Usage: python3 simulate.py STRUCTURE GAIN INTEGRAL_TIME DERIVATIVE_TIME
"""

import sys

STEP, DURATION, MAX_COMMAND = 0.02, 30, 4

structure, (gain, integral_time, derivative_time) = sys.argv[1], map(float, sys.argv[2:])
first = second = output = integral = total_error = 0.0
for _ in range(round(DURATION / STEP)):
    error, slope = 1 - output, second - output
    signal = error
    if structure != "p":
        signal += integral / integral_time
    if structure == "pid":
        signal -= derivative_time * slope
    command = min(max(gain * signal, -MAX_COMMAND), MAX_COMMAND)
    integral += STEP * error
    output += STEP * slope
    second += STEP * (first - second)
    first += STEP * (command - first)
    total_error += STEP * abs(error)
print(total_error)
