"""The simulation that `kernelsos demo` optimizes."""
