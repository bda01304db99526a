"""Plays a stored policy, and learns nothing."""
