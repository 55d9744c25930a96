"""The reader of users' tables. `table.Table` is the entry point.

Nothing is imported here, so that the API process can use `limits` and `formulas` without loading polars.
"""
