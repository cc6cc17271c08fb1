"""The Python client. It talks HTTP only, and loads neither Numba nor River."""

DEFAULT_URL = "http://127.0.0.1:8000"
