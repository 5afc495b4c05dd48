"""What kernels are written in: formulas, vectors, elementary functions and random numbers."""
