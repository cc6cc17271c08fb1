"""Adds to a model what a copy of it has learned elsewhere."""
