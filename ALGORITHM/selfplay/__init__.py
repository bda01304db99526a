"""Plays the past selves of another team."""
