"""Evaluations that the search needs, beside its peers."""
