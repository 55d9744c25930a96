"""The asynchronous side of jobs: transactions, the runner, endpoint calls and pool tasks."""
