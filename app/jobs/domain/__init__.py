"""The schemas and rules of jobs, independent of SQL, HTTP routing and the event loop."""
