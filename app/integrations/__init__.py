"""Adapters that let other tools use the search. Each needs its own optional extra."""
