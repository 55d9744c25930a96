"""The tables and queries of jobs."""
