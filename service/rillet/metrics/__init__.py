"""How well a model is doing: its scores, its drifts, and its standing against a challenger."""
