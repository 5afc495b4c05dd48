"""The device layer: array views, launches, and what the threads of a kernel do together."""
