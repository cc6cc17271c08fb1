"""Bodies and files in, one columnar Batch out. The only place that knows formats."""
