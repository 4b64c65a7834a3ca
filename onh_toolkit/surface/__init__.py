"""The first paper: the surface model, its fit and its indices."""
