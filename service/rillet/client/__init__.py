"""The Python client. It talks HTTP only, and loads neither Numba nor River."""

DEFAULT_URL = "http://127.0.0.1:8000"
ROWS_PER_REQUEST = 10_000
"""How many events are drawn from an iterator or a file at a time."""
