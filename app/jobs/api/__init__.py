"""The HTTP routes of jobs. Each authorizes its caller and delegates to `JobService`."""
