"""Reads the text in a picture with three online classifiers."""
