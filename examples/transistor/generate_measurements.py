"""Print measurements.csv: the simulation at TRUE_VALUES, plus normal noise.

Usage: python3 generate_measurements.py > measurements.csv
"""

import random
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

TRUE_VALUES = {"is": 7e-15, "bf": 220, "nf": 1.01, "ise": 4e-14, "ne": 1.6, "ikf": 0.08, "rb": 25, "re": 0.6}
STD_ERROR = 0.02


def print_measurements():
    netlist = Path(__file__).with_name("gummel.cir").read_text().format_map(TRUE_VALUES)
    with TemporaryDirectory() as directory:
        subprocess.run(
            ["ngspice", "-b"], input=netlist, text=True, cwd=directory, capture_output=True, check=True
        )
        lines = Path(directory, "sweep.txt").read_text().splitlines()[1:]

    generator = random.Random(0)
    print(f"# Simulated data plus normal noise of {STD_ERROR}. No real device was measured.")
    print("# Written by generate_measurements.py. log_ic and log_ib are natural logarithms of amperes.")
    print("vbe,log_ic,log_ib,std_error")
    for line in lines:
        voltage, *logarithms = map(float, line.split())
        log_ic, log_ib = (generator.gauss(each, STD_ERROR) for each in logarithms)
        print(f"{voltage:.3f},{log_ic:.4f},{log_ib:.4f},{STD_ERROR}")


if __name__ == "__main__":
    print_measurements()
