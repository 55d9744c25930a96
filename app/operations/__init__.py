"""Logging, health probes, request timing and backups."""
