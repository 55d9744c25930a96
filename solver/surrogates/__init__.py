"""Models of the objective, its constraints and its failures."""
