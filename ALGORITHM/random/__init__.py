"""Uniformly random legal actions."""
