"""The dashboard: a static page that reads the HTTP API like any other client."""
