"""Locust scenarios that check every reply, and at the end the count of events."""
