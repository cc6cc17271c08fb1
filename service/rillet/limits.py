"""Bounds on what one request may ask of a worker."""

from dataclasses import dataclass

MIB = 1 << 20


@dataclass(frozen=True, slots=True)
class Limits:
    max_body_bytes: int = 64 * MIB
    """Size of a request body, before and after decompression."""
    max_event_bytes: int = 8 * MIB
    """Size of one event, which has to be decoded whole."""
    max_rows: int = 1_000_000
    """Events in one request."""
    max_fields: int = 20_000
    """Distinct field names in one request, counting each element of a vector."""
    max_values: int = 32_000_000
    """Numbers, categories and words in one request; tables can hold far more than their size."""
    max_answer_values: int = 8_000_000
    """Probabilities, components or reconstructed fields in one reply."""
    max_depth: int = 8
    """Levels of nested objects in an event."""
    max_id_bytes: int = 512
    """Length of an id, a class label or a field name."""
    max_models: int = 10_000
    """Models in one Redis."""
    max_queued_requests: int = 10_000
    """Requests waiting on one model in one worker."""
    max_queued_bytes: int = 512 * MIB
    """Memory for all of one worker's requests: their bodies, decoded events and replies."""
    max_request_bytes: int = 448 * MIB
    """The same for one request."""
    max_request_s: float = 120.0
    """Estimated time that a model needs for one request."""
    max_growth_bytes: int = 1024 * MIB
    """Estimated memory that one request adds to a model."""
    max_backlog_s: float = 30.0
    """Estimated time that one model needs for the events already waiting."""
    max_loaded_bytes: int = 4096 * MIB
    """Models that one worker keeps in memory; past it, the least recently used are unloaded."""
    max_import_bytes: int = 2048 * MIB
    """Size of an imported model file."""
