"""Optimization jobs, in four layers: `api`, `runtime`, `persistence` and `domain`."""
