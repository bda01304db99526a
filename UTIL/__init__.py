"""Machinery that knows no mission and no algorithm."""
