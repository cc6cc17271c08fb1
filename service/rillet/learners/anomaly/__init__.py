"""Detectors: each scores how strange an event is, against a baseline for its key."""
