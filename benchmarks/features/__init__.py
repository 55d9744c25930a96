"""Benchmarks of several objectives, conditional parameters, fidelities and replication."""
