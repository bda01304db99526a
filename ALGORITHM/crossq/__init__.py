"""CrossQ: soft actor-critic without target networks."""
