"""From a user's call to an op's front, and the registry of ops."""
