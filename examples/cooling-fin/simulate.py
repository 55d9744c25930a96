"""Print the heat flow, in W per metre of width, of a tapered aluminium fin with a fixed cross-section.

Usage: python3 simulate.py LENGTH TIP_RATIO CELLS
"""

import json
import sys

CONDUCTIVITY, FILM_COEFFICIENT, EXCESS_TEMPERATURE, SECTION_AREA = 200, 50, 60, 1e-4

length, tip_ratio, cell_count = float(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
base_thickness, cell_length = 2 * SECTION_AREA / (length * (1 + tip_ratio)), length / cell_count
conductance = 0.0  # from a cell's inner face to the air; the scheme is first order in cell_length
for index in reversed(range(cell_count)):
    thickness = base_thickness * (1 + (tip_ratio - 1) * (index + 0.5) / cell_count)
    conductance += 2 * FILM_COEFFICIENT * cell_length
    conductance = 1 / (1 / conductance + cell_length / (CONDUCTIVITY * thickness))
print(json.dumps({"outputs": {"heat_w": EXCESS_TEMPERATURE * conductance, "base_mm": 1000 * base_thickness}}))
