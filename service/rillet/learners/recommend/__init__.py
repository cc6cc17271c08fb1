"""Recommenders: predicted ratings, ranked lists and similar items."""
