"""Deep-learning array operations on Numba kernels, with hand-derived gradients."""
