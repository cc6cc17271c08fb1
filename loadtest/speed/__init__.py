"""Times Rillet beside its peers. Every server is started here, on loopback."""
