"""The dashboard, the report file, and the text summary of a result."""
