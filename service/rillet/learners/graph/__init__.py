"""Communities in a stream of edges."""
