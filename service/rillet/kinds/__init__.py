"""One package for each kind of model: its operations, side state, scorer and routes."""
