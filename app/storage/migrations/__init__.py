"""Schema migrations. A released migration is never edited."""
