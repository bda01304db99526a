"""Swarm tasks for one team."""
