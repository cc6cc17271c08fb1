"""A generated shop that feeds several models live."""
