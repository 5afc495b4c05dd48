"""Ops that work on each row of an array."""
