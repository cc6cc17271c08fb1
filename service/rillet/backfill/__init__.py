"""Learns files in parallel on Dask. The only client code that runs learners itself."""
