"""Estimators from River. River takes seconds to import, so that waits for the first event."""
