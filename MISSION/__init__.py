"""Missions and the adapters for other people's envs.

This file stays empty of code: a user's own `MISSION/__init__.py` may stand in for it.
"""
