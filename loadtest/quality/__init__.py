"""Scores default models on a folder of data sets, through HTTP, beside the peers' scores."""
