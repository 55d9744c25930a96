"""Benchmarks of the kernel models: speed, accuracy, scale, serving and learning rates."""
