"""Crashes, load, overhead and soak of the service, all on loopback."""
