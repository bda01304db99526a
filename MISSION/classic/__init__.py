"""Gymnasium's five classic control tasks, compiled."""
