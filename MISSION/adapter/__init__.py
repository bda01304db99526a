"""What the adapters for other people's envs share."""
