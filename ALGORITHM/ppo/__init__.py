"""PPO, and the actor-critic machinery that A2C and V-trace share with it."""
