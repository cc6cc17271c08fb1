"""The only place that knows Redis: keys, scripts and the private server."""
