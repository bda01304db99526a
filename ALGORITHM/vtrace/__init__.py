"""A2C with V-trace corrections."""
