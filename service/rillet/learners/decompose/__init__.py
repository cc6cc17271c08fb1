"""Low-rank decompositions of events."""
