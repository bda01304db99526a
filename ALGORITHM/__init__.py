"""Algorithms, one folder each, and their shared parts under `common`.

This file stays empty of code: a user's own `ALGORITHM/__init__.py` may stand in for it.
"""
