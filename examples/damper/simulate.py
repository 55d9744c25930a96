"""A tower sways after a gust. A small mass on a spring and a dashpot absorbs the vibration.

Usage: python3 simulate.py STIFFNESS DAMPING
"""

import sys


def sway(stiffness, damping, mass=0.1, step=0.005):
    tower, tower_speed, damper, damper_speed, total = 0.0, 1.0, 0.0, 0.0, 0.0
    for _ in range(round(30 / step)):
        force = stiffness * (damper - tower) + damping * (damper_speed - tower_speed)
        tower_speed += step * (force - tower)
        damper_speed -= step * force / mass
        tower += step * tower_speed
        damper += step * damper_speed
        total += step * tower**2
    return total


if __name__ == "__main__":
    print(sway(float(sys.argv[1]), float(sys.argv[2])))
