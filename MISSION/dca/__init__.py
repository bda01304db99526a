"""Decentralised collective assault: teams that move, turn and fire."""
