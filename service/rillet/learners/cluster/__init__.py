"""Clustering of events."""
