"""A local function, optimized through a service, which keeps the history and shows it on the dashboard."""

import json

from kernelsos.app.client import Client


def simulate(x):
    return (x["a"] - 2) ** 2 + (x["b"] + 1) ** 2 + 1


with Client() as client:  # reads KERNELSOS_URL and KERNELSOS_API_KEY
    job = client.optimize(simulate, {"a": (-5, 5), "b": (-5, 5)}, budget=20)
print(json.dumps(job["result"], indent=2))
