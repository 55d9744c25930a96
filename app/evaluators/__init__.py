"""Calling the user's simulation, and parsing its replies. Nothing here uses the database."""
