"""How often the lower bound holds, and how tight it is."""
