"""Failovers and resharding under load, on real Redis processes on loopback."""
