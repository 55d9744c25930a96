"""An ordinary UM-Bridge model. Start it with `python3 model.py`, then `kernelsos run job.toml`."""

import os

import umbridge


class Bowl(umbridge.Model):
    def get_input_sizes(self, config):
        return [2]

    def get_output_sizes(self, config):
        return [1]

    def supports_evaluate(self):
        return True

    def __call__(self, parameters, config):
        a, b = parameters[0]
        return [[(a - 2) ** 2 + (b + 1) ** 2 + 1]]


umbridge.serve_models([Bowl("forward")], int(os.environ.get("PORT", 4242)))
