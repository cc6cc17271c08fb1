"""Pipelines, which are scored and served as their last step is."""

from rillet.engine.kind import Kind

PIPELINE = Kind({"auto": "rillet.learners.pipeline:Pipeline"})
