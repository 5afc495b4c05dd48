"""Engines that families share: elementwise maps, rows, reductions, products and sorting."""
