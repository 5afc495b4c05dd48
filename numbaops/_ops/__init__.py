"""The op families. Each holds fronts, CPU kernels, CUDA kernels and references."""
