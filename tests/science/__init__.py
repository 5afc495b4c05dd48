"""NumPy as scientists write it, and the transforms."""
