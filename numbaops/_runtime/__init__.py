"""Threads, memory, arrays and CUDA launches."""
