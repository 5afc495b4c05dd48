"""From a Python function to cached object code."""
